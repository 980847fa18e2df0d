"""A command as a method. `engine.worker.command` runs it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from engine.method import template
from engine.method.config import Config, Need
from engine.method.plain import REQUIRED, UNTYPED, made_config, settings_of
from engine.method.pythons import program_of
from engine.method.rewriting import merged, with_constants
from engine.method.shipped import as_users

STREAMS = ("stdout", "stderr")
LOGGERS = ("tensorboard", "mlflow", "wandb")

RULES = "default"
"""Among patterns, it stands for the rules that they otherwise replace."""

PORT = "port"

_MARK = "command:{"
_ALWAYS = ("words", "source", "patterns", "resume", "keys")
_SETUP = ("python", "env", "base", "constants", "withheld")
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
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    """The variables that have placeholders."""
    base: str | None = None
    """The file that `{config}` is made from."""
    constants: dict[str, list[str]] = field(default_factory=dict)
    """A script to those of its constants that are settings."""
    spared: list[str] = field(default_factory=list)
    """Other commands' scripts, whose constants it is taken not to need."""
    withheld: list[str] = field(default_factory=list)
    """Its settings that `{args}` and the like leave out, since they arrive in another way."""
    places: list[str] = field(default_factory=list)
    """Its placeholders that are no setting's: `port`, and the folders of stages."""
    env_keys: list[str] = field(default_factory=list)
    """The placeholders in `env`."""
    stages: dict[str, str] = field(default_factory=dict)
    """The references of those that it uses."""
    stage: str = ""
    seeds: int | None = None
    workers: int | None = None
    """These three are a stage's."""

    @property
    def reference(self) -> str:
        fields = {k: v for k, v in asdict(self).items() if v or k in _ALWAYS}
        return _MARK + json.dumps(fields, ensure_ascii=False)[1:]

    @property
    def answers(self) -> dict[str, Any]:
        return {key: value for key in _ANSWERS if (value := getattr(self, key))}

    @property
    def setup(self) -> dict[str, Any]:
        """What decides how it trains, besides its words and its settings."""
        return {key: value for key in _SETUP if (value := getattr(self, key))}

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
    def placeholders(self) -> list[str]:
        own = template.placeholders([*self.words, *(self.resume or ()), self.source])
        return [*own, *self.env_keys]

    @property
    def named_keys(self) -> list[str]:
        own = (n for n in self.placeholders if n not in (*template.RESERVED, *self.places))
        return list(dict.fromkeys(name.removeprefix("config.") for name in own))

    @property
    def set_keys(self) -> list[str]:
        """Those that reach it as a constant or a variable."""
        constants = (key for keys in self.constants.values() for key in keys)
        return [*constants, *(key for key in self.named_keys if key in self.env_keys)]

    @property
    def is_open(self) -> bool:
        """Whether it takes keys that it does not name."""
        takes_all = not set(template.placeholders(self.words)).isdisjoint(template.ALL_OTHERS)
        return takes_all or self.source == "wandb"

    @property
    def passed_keys(self) -> list[str]:
        """For `{args}` and the like: those that have no placeholder of their own."""
        apart = {*template.named_keys(self.words), *self.withheld}
        return [key for key in self.keys if key not in apart]

    @property
    def rewritten(self) -> list[str]:
        return [*self.constants, *filter(None, [self.base])]

    def rewrites(self, settings: Mapping[str, Any]) -> dict[str, Callable[[bytes], bytes]]:
        """What puts `settings` into each of those files."""
        found: dict[str, Callable[[bytes], bytes]] = {
            file: partial(with_constants, values={key: settings[key] for key in keys})
            for file, keys in self.constants.items()
        }
        others = {key: settings[key] for key in self.passed_keys}
        return found | (
            {self.base: partial(merged, name=self.base, values=others)} if self.base else {}
        )

    def others(self, config: Config) -> dict[str, Any]:
        settings = settings_of(config)
        return {key: settings[key] for key in self.passed_keys}

    def filled(self, words: list[str], config: Config, reserved: dict[str, Any]) -> list[str]:
        places = {name: f"{{{name}}}" for name in self.places} | reserved
        return template.fill(words, settings_of(config), self.others(config), **places)

    def variables(self, config: Config, reserved: dict[str, Any]) -> dict[str, str]:
        values = settings_of(config) | reserved
        known = {name: values[name] for name in self.env_keys}
        return {name: template.fill_known(text, known) for name, text in self.env.items()}

    def passes_literals(self, config: Config) -> bool:
        """Whether `--{overrides}` writes any setting otherwise than Hydra's grammar would."""
        return template.passes_literals(self.words, self.others(config))

    def config_class(self) -> type[Config]:
        def check(config: Config) -> None:
            self._check(config)

        def needs(config: Config) -> dict[str, Need]:
            settings = settings_of(config)
            return {
                name: Need(reference, {key: settings[key] for key in stage.keys}, weights=False)
                for name, reference in self.stages.items()
                if (stage := Command.of(reference))
            }

        return made_config(dict.fromkeys(self.keys, (UNTYPED, REQUIRED)), check=check, needs=needs)

    def _check(self, config: Config) -> None:
        if "config" in template.placeholders(self.words) and not self.base:
            template.yaml_of(self.others(config))
        program_of(self.python, as_users(str(Path.cwd())))

    @property
    def files(self) -> list[str]:
        """Those that it surely needs: its program, or its interpreter's script."""
        first, *rest = self.words
        is_script = rest and rest[0].endswith((".py", ".sh")) and first.startswith(("py", "bash"))
        words = [first] * ("/" in first) + (rest[:1] if is_script else [])
        return [word for word in words if "{" not in word]
