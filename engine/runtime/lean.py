"""A Ray with only what Tune needs on one machine. `ray.init` has no options for this."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

_AGENT = "--dashboard_agent_command="


@contextmanager
def lean() -> Iterator[None]:
    """A Ray that starts in here has no autoscaler, no metrics and no API server.

    `include_dashboard=False` still starts that server and waits for it, for usage statistics.
    """
    from ray._private import node, services, utils

    start_node, start_process = node.Node.start_ray_processes, services.start_ray_process

    def start_without_agent(command: list[str], *arguments: Any, **options: Any) -> Any:
        """The raylet insists on a dashboard agent, and ends if that does."""
        idle = f"{_AGENT}sleep {2**31 - 1}"
        command = [idle if word.startswith(_AGENT) else word for word in command]
        return start_process(command, *arguments, **options)

    def start_and_import_tune(self: node.Node) -> None:
        _close_agents_ports(self.get_session_dir_path(), self.node_id)
        start_node(self)
        from ray.tune.execution import class_cache  # while the raylet and its workers start

        # Tune gives its actors variables that here they inherit anyway. Ray would then end the
        # workers that it has started ahead, and start others.
        stack.enter_context(patch.object(class_cache, "DEFAULT_ENV_VARS", {}))
        stack.enter_context(patch.object(class_cache, "ENV_VARS_TO_PROPAGATE", ()))

    with ExitStack() as stack:
        for change in (
            patch.object(node.Node, "start_monitor"),
            patch.object(node.Node, "start_api_server"),
            patch.object(node.Node, "start_ray_processes", start_and_import_tune),
            patch.object(services, "start_ray_process", start_without_agent),
            patch.object(utils, "get_dashboard_dependency_error"),  # it imports them all
        ):
            stack.enter_context(change)
        yield


def _close_agents_ports(session: str, node_id: str) -> None:
    """The raylet waits to be told them. Without its extras, Ray's own agent says the same."""
    from ray import _raylet

    for name in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):
        port = getattr(_raylet, f"{name}_PORT_NAME")
        _raylet.persist_port(session, node_id, port, -1)  # type: ignore[attr-defined]
