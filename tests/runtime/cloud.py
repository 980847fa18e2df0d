"""A cloud for Ray's real autoscaler, whose instances are processes of this machine.

The file `cloud.json` beside the cluster's config holds its `quota`, and any `error` for launches.
"""

import itertools
import json
import os
import subprocess
from pathlib import Path

from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.node_provider import NodeProvider

from engine.runtime.reaper import MARK, kill_marked

HEAD = {"ray-node-type": "head", "ray-user-node-type": "head", "ray-node-status": "up-to-date"}


class Shell(CommandRunnerInterface):
    def __init__(self, node):
        self.node = node

    def run(self, cmd=None, *, environment_variables=None, **options):
        variables = {name: json.dumps(v) for name, v in (environment_variables or {}).items()}
        own = {"CLOUD_NODE": self.node, MARK: f"{os.environ[MARK]} {self.node}"}
        if subprocess.run(["bash", "-c", cmd], env=os.environ | variables | own).returncode:
            raise RuntimeError("SSH command failed.")

    def run_init(self, **options):
        pass


class Cloud(NodeProvider):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.folder = Path(provider_config["folder"])
        self.nodes, self.numbers = {"head": HEAD}, itertools.count()

    def non_terminated_nodes(self, tag_filters):
        for node in list(self.nodes):
            if (self.folder / f"lose-{node}").exists():
                self.terminate_node(node)
        return [n for n, tags in list(self.nodes.items()) if tag_filters.items() <= tags.items()]

    def create_node(self, node_config, tags, count):
        account = json.loads((self.folder / "cloud.json").read_text())
        count = min(count, account["quota"] - len(self.nodes) + 1)
        if count <= 0:
            code = account.get("error", "MaxSpotInstanceCountExceeded")
            raise NodeLaunchException(code, "The request was refused.", None)
        for _ in range(count):
            node = f"node{next(self.numbers)}"
            self.nodes[node] = dict(tags)
            (self.folder / f"up-{node}").touch()

    def terminate_node(self, node_id):
        if self.nodes.pop(node_id, None):
            while kill_marked(f"{os.environ[MARK]} {node_id}"):
                pass
            (self.folder / f"up-{node_id}").unlink()

    def is_running(self, node_id):
        return node_id in self.nodes

    def is_terminated(self, node_id):
        return node_id not in self.nodes

    def node_tags(self, node_id):
        return self.nodes.get(node_id, {})

    def set_node_tags(self, node_id, tags):
        self.nodes.get(node_id, {}).update(tags)

    def internal_ip(self, node_id):
        return "127.0.0.1"

    external_ip = internal_ip

    def get_command_runner(self, log_prefix, node_id, *arguments, **options):
        return Shell(node_id)
