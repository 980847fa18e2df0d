"""The shape of a spec file. Any key may be left out, since a file may be only an overlay."""

from typing import Annotated, Literal

from pydantic import Field

from engine.spec.ablation import Ablation
from engine.spec.command import Metrics, Words
from engine.spec.kinds import Count, Label, Part, Seed, Settings
from engine.spec.layout import Layout
from engine.spec.length import Length
from engine.spec.project import Declaration, ProjectOptions
from engine.spec.resources import Resources
from engine.spec.search import Search
from engine.spec.seeds import AdaptiveSeeds
from engine.spec.stages import Scripts, Stage, StageName

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class Override(Part):
    where: Settings
    """`variant` or an axis, to a value or a list of values. It must match a cell."""
    config: Settings | None = None
    """The settings of these cells."""
    resources: Resources | None = None
    """Over the spec's own, for these cells.

    Cells with different resources train one group after another.
    """


class CodeOptions(Part):
    """The code that trials run from, if not the working tree's. A variant may have its own.

    ```yaml
    variants:
      Base: {}
      Idea: {code: {ref: idea}}
      No residual: {code: {patch: no-residual.patch}}
    ```

    Your checkout is not touched. Results are reused by the contents of the files that they read, so
    a rebase or a merge retrains nothing by itself. The plan, the HTML report and MLflow show each
    variant's diff against the baseline. It works for commands and for your own methods, and a
    Config's `version` does not vouch for a variant's code.
    """

    ref: Label | None = None
    """A branch, tag or commit, without your uncommitted edits. Untracked files stay."""
    patch: Scripts | None = None
    """A file of `git diff`, or several to apply in turn, to `ref` or else to your working tree."""


class MeanOfLast(Part):
    """A trial's result is the mean of its last steps."""

    mean_of_last: Count
    """How many."""


class Overlay(Part):
    """A profile, or what `--set` gives."""

    name: Label | None = None
    """The sweep's name. By default, the file's stem.

    It is not inherited through `extends`. A profile adds `-PROFILE`, so a demo never mixes with
    real results. A `--set` that changes configs adds a short digest, unless it also sets `name`. In
    a shared store, a name belongs to the first person who used it: your user name, or
    `ENGINE_OWNER`.

    In MLflow the sweep is an experiment of this name. Each cell is a parent run, and its trials are
    that run's children. The tag `role` tells runs apart:

    - `cell` has `mean/METRIC` and `sd/METRIC` over its finished seeds.
    - `final` is a trial of the table. It has each curve, and the table's value as `result/METRIC`.
    - `search` is a suggestion, judged by `search/OBJECTIVE`.
    - `upstream` is a trial that others need.

    Sort by those metrics, since MLflow's lists show a curve's last point, which need not be the
    result. Curves are thinned there after 1,000 points. The store keeps every step.
    """
    method: str | None = None
    """A built-in name, an entry point, `module:function` or `file.py:function`.

    ```yaml
    method: mine.py:train
    grid: {lr: [0.1, 0.01]}
    minimize: val_loss
    ```

    ```python
    def train(lr: float = 0.1, epochs: int = 10, seed: int = 0):
        for epoch in range(epochs):
            yield {"val_loss": one_epoch(lr)}
    ```

    A plain function returns a dict of metrics, or yields one for each step. Its parameters are its
    settings, and values are checked against their annotations. One named `seed` gets the trial's
    seed, and one named `run` gets its `engine.Run`. One whose default is an object, such as
    `nn.ReLU`, is no setting.

    A function `train(config, run)` that takes an `engine.Config` can also resume, need other trials
    and train in packs.

    A file's path starts at the folder of the spec that names it. A method runs in engine's own
    Python, with the global generators of Python, NumPy and torch seeded. A package offers methods
    by name in the entry point group `engine.methods`.
    """
    command: Words | None = None
    """In place of `method`: a command line, with placeholders such as `{lr}` and `{args}`.

    ```yaml
    command: python train.py --lr {lr} --seed {seed} --out {dir} {args}
    config: {lr: 0.1, batch-size: 64}
    ```

    Each trial runs it in a private copy of the project, and its paths start at the folder that you
    launch from. An exit code other than 0 fails the trial.

    - `{lr}` is that key's value. A boolean is `true` or `false`, and a list is JSON. For a key with
      a reserved name, write `{config.dir}`.
    - `{seed}` is the trial's seed, `{dir}` its folder, and `{port}` a free port.
    - `{args}` is every other key, as `--key value`. True is a bare flag, false and null are left
      out, and a list is several values.
    - `{overrides}` is every other key, as Hydra's `key=value`. Text before it is repeated, so
      `--{overrides}` gives `--key=value`.
    - `{config}` is the path of a YAML file of every other key, nested by their dots.
    - `{{` and `}}` are braces.

    A key that reaches no placeholder is an error, and so is a placeholder without a value. Since
    `{args}` passes nothing for false, turn a default off with the script's own flag, as in
    `no-augment: true`. Two cells that would run the same command are refused, and the sweep stops
    if argparse parses a value that contradicts the cell.

    No shell runs it. It is split into words first and filled in afterwards, so a value with spaces
    stays one argument. Put pipes and `&&` in a script, and variables under `env`.

    In a Python command's first process, the global generators of Python, NumPy and torch start from
    the trial's seed. A script that then seeds them with a constant gives one result for all seeds,
    and the table says so.

    Trials of `python script.py` are forks of a process that has made the script's leading imports,
    so import libraries first. `ENGINE_FORK=off` starts each trial cold. Use it if a library keeps
    the time or the process id of its import.
    """
    metrics: Metrics | None = None
    resume: Words | None = None
    """Arguments to add to the command when its folder has survived an interruption.

    ```yaml
    resume: --ckpt_path checkpoints/last.ckpt
    ```

    With it, the files that a trial has written are stored every 120 seconds
    (`ENGINE_CHECKPOINT_SECONDS`), and the command is paused meanwhile. After an interruption they
    are put back, on whichever machine, and the folder's path may differ. Nothing is stored until
    the files that `resume` names exist, or while one is being written. Without `resume`, an
    interrupted trial starts again in a fresh folder.
    """
    python: str | None = None
    """A command's Python, or its environment's folder. By default the activated one's.

    ```yaml
    python: ~/envs/old
    ```

    With no environment activated, it is engine's own. Any Python from 3.7 will do, and needs
    no engine installed. Its programs come first on `PATH`, but conda's activation scripts are not
    run. On a cluster, what you have activated does not count, and every node needs the environment
    at this path.
    """
    code: CodeOptions | None = None
    stages: dict[StageName, Stage | None] | None = None
    """Commands that run first, by name."""
    base_config: str | None = None
    """A YAML or JSON file. A command's `{config}` is this, with the cell's keys merged in.

    ```yaml
    command: python train.py --config {config}
    base_config: configs/base.yaml
    grid: {model.depth: [6, 12]}
    ```
    """
    constants: Scripts | None = None
    """Scripts. A key that is named like one of their top-level constants sets it.

    ```yaml
    command: python train.py
    constants: [train.py]
    grid: {DEPTH: [4, 8]}
    ```

    It is for scripts without flags. The value is written in the trial's copy of the file, and never
    in yours.
    """
    config: Settings | None = None
    """Settings over the method's defaults, with nested or dotted keys.

    ```yaml
    config: {width: 256, data.path: rows.csv, head: !derive width // 2}
    ```

    `!derive` computes a value from other settings, with `+ - * / // % **`, `abs`, `ceil`, `floor`,
    `int`, `log2`, `max`, `min`, `round` and `sqrt`. Inside braces, quote an expression that has a
    comma.

    Where several parts of a spec set one key, the later in this list wins:

    1. The method's default
    2. `config`
    3. The grid
    4. The search
    5. `overrides`
    6. The variant
    7. An override whose `where` names the variant

    A key that no variant's method knows is an error. If only some know it, the others ignore it,
    and the plan says so.
    """
    variants: dict[str, Settings | None] | None = None
    """The things to compare: each label, to the settings that differ.

    ```yaml
    variants:
      Full: {}
      w/o dropout: {dropout: 0}
      Linear: {command: "python linear.py --seed {seed}"}
    ```

    A variant may also have its own `method`, `code`, `python`, `base_config`, `constants` or
    `stages`, or its own `command` with `metrics` and `resume`. A setting of yours that has one of
    these names, other than `method`, stays a setting.
    """
    ablate: Ablation | None = None
    baseline: Label | None = None
    """The variant that differences are taken from. By default, the first."""
    grid: Settings | None = None
    """Axes to cross: a config key with a list of values, or a name with labelled bundles.

    ```yaml
    grid:
      noise: [0.2, 0.4]
      size:
        small: {width: 128, lr: 1e-3}
        large: {width: 1024, lr: 1e-4}
    ```

    It is an error if a key on the grid is also on another axis, searched, or set by a variant or an
    override.
    """
    exclude: list[Settings] | None = None
    """Cells to leave out, each by `variant` or by axes.

    ```yaml
    exclude:
      - {variant: Linear, size: large}
    ```

    A list of values means any of them. An entry that matches no cell is an error, unless it is
    inherited.
    """
    overrides: list[Override] | None = None
    """Settings or resources for some cells.

    ```yaml
    overrides:
      - {where: {variant: Full, noise: [0.4, 0.8]}, config: {batch_size: 256}}
      - {where: {size: large}, resources: {workers: 4}}
    ```
    """
    length: Length | None = None
    starts_at: dict[str, Count | None] | None = None
    """Config key to the number of first steps that it has no effect on.

    ```yaml
    starts_at: {cooldown_lr: 80}
    grid: {cooldown_lr: [0.1, 0.01, 0.001]}
    ```

    One trial trains straight through, and the others go on from its state at step 80. That needs a
    state at every step, as `length` describes.

    This is your claim, so test it with `engine check`. It is false if a restored optimizer brings
    back the other trial's rate, or if the state lacks a random generator. The claim is part of its
    trials' keys: a false one spoils no other sweep, and adding one retrains.

    A command also needs an objective that does not come from TensorBoard. It must save and report
    as each step ends, and then write nothing for a moment.
    """
    search: Search | None = None
    maximize: str | None = None
    """The objective: the validation metric that chooses. By default, the method's own.

    It picks a search's winner and, under `select: best_val`, each trial's step. A metric that uses
    test data or hidden labels is refused: see `declare`. A trial fails if its objective is not
    finite.
    """
    minimize: str | None = None
    """In place of `maximize`, for an objective of which less is better."""
    select: Literal["last", "best_val", "mean"] | MeanOfLast | None = None
    """Which steps are a trial's result: `last`, `best_val`, `mean` or `{mean_of_last: 10}`.

    - `last` takes each metric's last value. For a command with an objective, it takes that of its
      last step.
    - `best_val` takes the step with the best objective, and the first of equally good ones.
    - `mean` averages over the steps from the objective's first value on, and `mean_of_last` over
      the last few of them.

    The default is the method's own rule, or else `last`. The others need an objective.

    A change of `select`, the objective or `metrics` reads the stored results again. It trains only
    what the old reading pruned, or what needs the weights or outputs of another step.
    """
    seeds: Count | Annotated[list[Seed], Field(min_length=1)] | AdaptiveSeeds = 1
    """A count from 1 up, a list of whole numbers from 0 up, or {min: 3, max: 20, within: 0.5} with
    2 ≤ min ≤ max.

    `seeds: 5` means 0 to 4. Every cell gets the same seeds, so differences are paired. Raising the
    count trains only the new ones.
    """
    resources: Resources | None = None
    project: ProjectOptions | None = None
    declare: dict[str, Declaration] | None = None
    """Metric to its direction, whether it is the last step's, and whether it uses true labels.

    ```yaml
    declare:
      test_loss: {direction: minimize}
      noise_recall: {last: true, true_labels: true}
    ```

    It goes over what the method declares.
    """
    env: dict[Variable, str | float | bool | None] | None = None
    """Environment variables for the trials. They are part of each trial's key.

    ```yaml
    env: {TOKENIZERS_PARALLELISM: "false", SCALE: "{scale}"}
    ```

    So changing one retrains. For a command, a value may have placeholders. Braces around anything
    else stay as they are.
    """
    pass_env: list[Variable] | None = None
    """Names of your own variables to send to the trials, such as HF_TOKEN. No value is stored.

    Use it for secrets, on a cluster too. The values are in no key, and a name that is not set is an
    error. Values of eight characters or more are masked in logs and in the stored copies of files.
    They are not found inside compressed files, or in the weights, outputs or state that you give to
    `run`.
    """
    log_models: bool = False
    """Whether each table trial's weights become an MLflow model.

    The method needs an `export` function: see `engine.Exported`. Finished trials are not retrained
    for it.

    ```python
    mlflow.set_tracking_uri("sqlite:///runs/mlflow.db")
    model = mlflow.pyfunc.load_model("runs:/RUN_ID/model")
    ```

    Your own method's code travels inside the model, and a built-in method's model needs engine
    installed. Models are pickles, so load only those that you trust.
    """
    report: Layout | None = None


class SpecFile(Overlay):
    """A spec: a YAML file that says what to train and what to compare.

    ```yaml
    command: python train.py --seed {seed} {args}
    config: {epochs: 20}
    variants:
      Full: {}
      w/o dropout: {dropout: 0}
    grid: {lr: [0.1, 0.01]}
    maximize: val_acc
    seeds: 5
    ```

    Each variant at each point of the grid is a cell of the table. A cell trains once for each seed,
    and each such run is a trial. A step is one report of a trial's metrics, usually an epoch.

    Files are YAML 1.2 with merge keys. So `1e-4` is a number, `on` and `no` are text, and a
    repeated key is an error. A sweep has at most 200,000 trials. An editor with a YAML language
    server completes and checks a spec whose first line is
    `# yaml-language-server: $schema=PATH/spec.schema.json`.
    """

    extends: str | list[str] | None = None
    """The file, or files, that this one overlays. Paths start at this file's folder.

    ```yaml
    extends: base.yaml
    config: {epochs: 200}
    grid: {size: null}
    ```

    A profile and `--set` change a spec by the same rules:

    - `config`, `ablate`, `length`, `starts_at`, `metrics`, `resources`, `env`, `declare`,
      `project`, `report`, `search`, `search.config` and each stage merge key by key. In `config`,
      null is a value, and a new `data.format` drops the old one's other `data` keys.
    - `grid` replaces each axis that it names. An axis takes its key out of an inherited search.
    - `overrides` adds its entries at the end, and `profiles` adds to a profile of the same name.
    - Anything else is replaced whole, `variants` and `search.space` included.
    - `method` and `command` replace each other. So do `maximize` and `minimize`, and
      `search.trials` and `search.budget`.
    - Null removes an axis, a stage, a profile, `ablate` or `search`.
    """
    profiles: dict[str, Overlay | None] | None = None
    """Named overlays, chosen with `--profile`.

    ```yaml
    profiles:
      quick: {config: {epochs: 2}, seeds: 2}
    ```

    A profile takes any key but `extends` and `profiles`, and merges as `extends` does. It is an
    error if a profile or `--set` gives a value that an axis, the search or an override would
    replace.
    """
