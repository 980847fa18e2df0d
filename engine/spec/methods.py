"""Which method or command a cell trains."""

from collections.abc import Hashable, Sequence

from engine.method import Method
from engine.method.find import command_method
from engine.spec.command import is_own_key, read_command, with_keys
from engine.spec.overlay import Spec, method_at
from engine.spec.settings import METHOD, Settings, fields_of
from engine.spec.source import Node, SpecError


class Methods:
    """One spec's. Each is found once."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.found: dict[Hashable, Method] = {}
        self._given = {f"metrics.{key}": node for key, node in spec.metrics.items()}
        self._given |= {key: spec.whole[key] for key in ("command", "resume") if key in spec.whole}

    def take(self, settings: Settings, searched: Sequence[str]) -> tuple[Method, Node]:
        """A cell's, and the line that names it. What names it is taken out of its `settings`."""
        named = settings.pop(METHOD, None)
        node = named or self._spec.whole.get("method")
        given = self._given
        if "command" in settings and not self._is_setting(node):
            if named:
                raise settings["command"].error("give `method` or `command`, not both.")
            given = given | {key: settings.pop(key) for key in [*filter(is_own_key, settings)]}
        elif node:
            return self._named(node), node
        if "command" not in given or given["command"].value is None:
            raise SpecError([f"{self._spec.file}: the spec names no `method:` or `command:`."])
        command = with_keys(read_command(given), [*settings, *searched])
        if command.reference not in self.found:
            self.found[command.reference] = command_method(command)
        return self.found[command.reference], given["command"]

    def _named(self, node: Node) -> Method:
        if (node.typed(), node.file) not in self.found:
            self.found[node.typed(), node.file] = method_at(node)
        return self.found[node.typed(), node.file]

    def _is_setting(self, node: Node | None) -> bool:
        """Whether the key `command` is one of the method's own."""
        if node:
            return "command" in fields_of(self._named(node).config)
        is_named = "command" in self._given and "command" in read_command(self._given).named_keys
        return is_named or "command" in self._spec.config
