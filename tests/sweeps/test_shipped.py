"""The specs in ablations/ and search_spaces/."""

import pytest

import engine
from engine.plan.summary import count
from tests.conftest import ROOT
from tests.driver import drive, plan_of
from tests.reid.tiny import market_tree

SPECS = [*ROOT.glob("ablations/[!_]*.yaml"), *ROOT.glob("search_spaces/[!_]*.yaml")]
MADE = ("single_teacher", "table3")  # by `make demo`


@pytest.mark.parametrize(
    "spec",
    [
        spec if spec.stem in MADE else pytest.param(spec, marks=pytest.mark.slow)
        for spec in sorted(SPECS)
    ],
    ids=lambda spec: spec.stem,
)
def test_every_profile_plans_without_its_data(project, spec):
    sweep = plan_of(spec).sweep
    assert "demo" in sweep.spec.profiles
    for profile in sweep.spec.profiles:
        counts = count(plan_of(spec, profile=profile))
        assert counts.trials > counts.cells > 0


@pytest.mark.slow
@pytest.mark.parametrize("spec", sorted(SPECS), ids=lambda spec: spec.stem)
def test_every_demo_runs_to_a_table(project, spec, tmp_path_factory):
    store = str(tmp_path_factory.getbasetemp() / "demos")
    sets = ["seeds=1", *([] if spec.stem in MADE else ["config.epochs=1"])]
    driven = drive(spec, store, profile="demo", sets=sets)
    name = driven.snapshot.sweep.name
    table = engine.report(name, storage=store).to_pylist()
    scores = [row for row in table if row["metric"] in ("test_map", "test_accuracy")]
    assert [row["n"] for row in scores] == [1] * driven.counts.cells
    if spec.parent.name == "search_spaces":
        engine.best(name, storage=store, output="final.yaml")
        assert drive("final.yaml", store).counts.trained == 0
        final = engine.report("final.yaml", storage=store)
        assert final["values"].to_pylist() == [row["values"] for row in table]


def test_after_table1_table3_on_market_trains_only_without_c(project):
    table1, table3 = (plan_of(ROOT / f"ablations/table{n}.yaml") for n in (1, 3))
    assert len(table3.cells) == 24
    market = [p for p in table3.cells if p.cell.grid["dataset"] == "Market-1501"]
    new = {p.cell.variant for p in market if not set(p.keys) <= table1.ledger.trials.keys()}
    assert new == {"w/o C"}
    needs = {need.key for p in market for key in p.keys for need in table3.ledger.trials[key].needs}
    assert needs <= table1.ledger.trials.keys()


def test_the_fp32_profile_has_the_keys_of_the_methods_defaults(project):
    def keys(spec, **options):
        return plan_of(spec, where=["expansion_rate=0.3"], **options).ledger.trials.keys()

    market_tree(project.folder / "data/Market-1501-v15.09.15")
    text = "{method: spue_net, grid: {expansion_rate: [0.3]}, seeds: 3}"
    defaults, table1 = keys(project.write("spec.yaml", text)), ROOT / "ablations/table1.yaml"
    assert defaults <= keys(table1, profile="fp32")
    assert defaults.isdisjoint(keys(table1))
