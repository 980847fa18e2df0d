"""A command as a method. `engine.worker.command` runs it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from engine.method import template
from engine.method.config import Config
from engine.method.errors import InputError
from engine.method.plain import REQUIRED, UNTYPED, made_config, settings_of

STREAMS = ("stdout", "stderr")
LOGGERS = ("tensorboard", "mlflow", "wandb")

RULES = "default"
"""Among patterns, it stands for the rules that they otherwise replace."""

_MARK = "command:{"
_ANSWERS = ("choose", "runs", "accept")


@dataclass(frozen=True)
class Command:
    words: list[str]
    source: str = "stdout"
    """Of its metrics: a stream, a logger, or a pattern of files."""
    patterns: list[str] = field(default_factory=list)
    resume: list[str] | None = None
    keys: list[str] = field(default_factory=list)
    """Its settings, in the order in which they are passed."""
    choose: dict[str, list[str]] = field(default_factory=dict)
    runs: str | None = None
    accept: list[str] = field(default_factory=list)
    """These three are the spec's answers to doubts about its output."""

    @property
    def reference(self) -> str:
        fields = {k: v for k, v in asdict(self).items() if v or k not in _ANSWERS}
        return _MARK + json.dumps(fields, ensure_ascii=False)[1:]

    @property
    def answers(self) -> dict[str, Any]:
        return {key: value for key in _ANSWERS if (value := getattr(self, key))}

    @property
    def reading(self) -> dict[str, Any]:
        """As the spec's `metrics:` has it."""
        given = {"from": self.source != "stdout" and self.source, "pattern": self.patterns}
        return {key: value for key, value in given.items() if value} | self.answers

    @property
    def is_logger(self) -> bool:
        return self.source in LOGGERS

    @property
    def takes_patterns(self) -> bool:
        return not (self.is_logger or self.source.endswith((".csv", ".tsv", ".json")))

    @classmethod
    def of(cls, reference: str) -> "Command | None":
        is_one = reference.startswith(_MARK)
        return cls(**json.loads(reference[len(_MARK) - 1 :])) if is_one else None

    @property
    def text(self) -> str:
        return template.joined(self.words)

    @property
    def program(self) -> str:
        """Its script, or else its first word: a label for it."""
        scripts = (word for word in self.words if word.endswith((".py", ".sh")))
        return next(scripts, self.words[0]).rpartition("/")[2]

    @property
    def named_keys(self) -> list[str]:
        return template.named_keys([*self.words, *(self.resume or ()), self.source])

    def takes(self, key: str) -> bool:
        is_open = not set(template.placeholders(self.words)).isdisjoint(template.ALL_OTHERS)
        return is_open or self.source == "wandb" or key in self.named_keys

    def others(self, config: Config) -> dict[str, Any]:
        """The settings that have no placeholder of their own in the command."""
        named = template.named_keys(self.words)
        return {key: value for key, value in settings_of(config).items() if key not in named}

    def filled(self, words: list[str], config: Config, reserved: dict[str, Any]) -> list[str]:
        return template.fill(words, settings_of(config), self.others(config), **reserved)

    def passes_literals(self, config: Config) -> bool:
        """Whether `--{overrides}` writes any setting otherwise than Hydra's grammar would."""
        return template.passes_literals(self.words, self.others(config))

    def config_class(self) -> type[Config]:
        def check(config: Config) -> None:
            self._check(config)

        return made_config(dict.fromkeys(self.keys, (UNTYPED, REQUIRED)), check=check)

    def _check(self, config: Config) -> None:
        if "config" in template.placeholders(self.words):
            template.yaml_of(self.others(config))
        first, *rest = self.words
        is_script = rest and rest[0].endswith((".py", ".sh")) and first.startswith(("py", "bash"))
        for word in [first] * ("/" in first) + (rest[:1] if is_script else []):
            if "{" not in word and not Path(word).expanduser().exists():
                raise InputError(
                    f"there is no file {word}. A command runs as if you typed it in the folder "
                    "that you launch the sweep from."
                )
