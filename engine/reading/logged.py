"""What one line, row or logging call holds."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

SPLITS = "train|training|val|vali|valid|validation|dev|eval|test"
RUN, EPOCH, STEP, PART = "run", "epoch", "step", "part"
"""The kinds of counter, from the slowest. The last is the 3 of a bare `3/10`."""

RUNS = "fold|seed|run|trial|repeat|split|class|task"
"""What is numbered, and is no step."""

SCORE = re.compile(
    r"(?i)acc|loss|err|auc|f1|m?ap\b|map|iou|dice|bleu|rouge|ppl|perplex|mse|mae|nll|prec|recall|"
    r"score|reward|return|psnr|ssim|[wc]er\b|top|rank-?\d|ndcg|hit|mrr|^(val|valid|dev|test)$"
)
"""Names that a table is likely to be about."""

Counters = dict[str, float]

_WHOLE = re.compile(
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?"
    r"|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_SPLIT = re.compile(SPLITS, re.IGNORECASE)
_HAS_SPLIT = re.compile(rf"(?<![a-z])({SPLITS})(?![a-z])", re.IGNORECASE)
_COUNTER = re.compile(
    rf"(?:.*/)?(?:(epoch|ep)|({RUNS})|(?:global_|_)?step|iter(?:ations?)?|num_updates|episode|round)",
    re.IGNORECASE,
)


class Where(NamedTuple):
    file: str
    line: int
    """Below zero, it counts the entries of a JSON document."""
    text: str

    @property
    def is_event(self) -> bool:
        """Of TensorBoard, whose files reach the disk out of turn. `line` is then its step."""
        return not self.text


class Name(NamedTuple):
    """`EMA val loss` has the base `loss`, the short name `val_loss` and a whole one."""

    base: str
    short: str
    whole: str
    lead: str
    """The words before its value, by which its kind of line is known."""
    is_average: bool = False
    """Whether it stands in brackets after a value of that name."""


class Missed(NamedTuple):
    """A place for the objective that holds no number which could be read."""

    lead: str
    """Empty in a table."""
    has_digits: bool


class Logged(NamedTuple):
    values: list[tuple[Name, float]]
    counters: Counters
    where: Where
    part: tuple[float, float] | None = None
    """As in `[3/10]`."""
    is_redrawn: bool = False
    """Whether a later drawing of its progress bar has covered it."""
    missed: tuple[Missed, ...] = ()


def number(text: str) -> float | None:
    text = re.sub(r"^tensor\(([^,)]*).*", r"\1", text.strip()).removesuffix("%").strip()
    return whole_number(text)


def whole_number(token: str) -> float | None:
    token = token.replace("−", "-")
    return float(token.replace(",", "")) if _WHOLE.fullmatch(token) else None


def is_split(word: str) -> bool:
    return bool(_SPLIT.fullmatch(word))


@lru_cache(4096)
def counter_of(name: str) -> str | None:
    found = _COUNTER.fullmatch(name)
    return found and (EPOCH if found[1] else RUN if found[2] else STEP)


def named(base: str, words: Iterable[str], split: str, lead: str) -> Name:
    """`words` stand just before it, and `split` is the last that its line has named."""
    if counter_of(base):
        return Name(base, base, base, lead)
    words = [word.lower() if is_split(word) else word for word in words]
    split = "" if _HAS_SPLIT.search(base) else split.lower()
    whole = "_".join([*[split] * bool(split and split not in words), *words, base])
    return Name(base, f"{split}_{base}" if split else base, whole, lead)


def of_row(
    values: Mapping[str, float], texts: Iterable[str], where: Where, step: float | None = None
) -> Logged:
    """`texts` are its cells that hold no number, such as the name of a split."""
    words = [text for text in texts if re.fullmatch(r"[^\W\d][\w-]{0,19}", text)]
    split = next(filter(is_split, words), "")
    counters = {kind: value for name, value in values.items() if (kind := counter_of(name))}
    counters |= {} if step is None else {STEP: step}
    lead = " ".join(words)
    return Logged([(_of_cell(n, split, lead), v) for n, v in values.items()], counters, where)


@lru_cache(4096)
def _of_cell(name: str, split: str, lead: str) -> Name:
    return named(name, (), split, f"{lead} {name}".strip())
