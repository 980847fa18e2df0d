"""What a Run keeps and restores when the method trains on a GPU."""

import pytest
import torch

from engine.method import Run
from engine.method.randomness import seed_globals
from tests.gpu import standin


def test_what_is_kept_is_on_the_cpu_and_as_it_was_reported():
    model = torch.nn.BatchNorm1d(2).to("cuda")
    run = Run(0, device="cuda")
    run.report({"loss": 1}, state={"model": model.state_dict(), "more": [(model.weight, 3)]})
    run.output("scale", model.weight)
    model.weight.detach().fill_(9)
    kept = run.kept_weights()
    for value in (kept["model"]["weight"], kept["more"][0][0], run.outputs["scale"]):
        assert (value.device.type, value.tolist()) == ("cpu", [1, 1])
    assert kept["model"]._metadata == model.state_dict()._metadata


@pytest.mark.parametrize("first_read", ["step", "state"])
def test_the_cuda_generator_resumes_before_cuda_has_started(first_read):
    saved = []
    seed_globals(0)
    torch.rand(3, device="cuda")
    Run(0, device="cuda", write_checkpoint=saved.append).save({})
    expected = torch.rand(3, device="cuda").tolist()

    standin.STATE["touched"] = False
    seed_globals(0)
    getattr(Run(0, device="cuda", checkpoint=saved[0]), first_read)
    assert torch.rand(3, device="cuda").tolist() == expected
