"""The shipped cluster files, checked without a cloud, and what the engine reads from them."""

import copy
import json
import os
from pathlib import Path

import boto3
import jsonschema
import pytest
import yaml
from botocore.exceptions import ParamValidationError
from botocore.stub import Stubber
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config

from engine.cluster import NoAnswer
from engine.cluster.file import read_cluster
from engine.cluster.head import SomeoneElses, aws_login
from engine.cluster.place import choose_place
from engine.method import InputError
from engine.runtime.nodes import Node, machines_to_come, node_types_of
from engine.schedule.capacity import capacity_of
from engine.spec.resources import Resources
from tests.conftest import ROOT
from tests.driver import with_toy
from tests.programs import needs

HEAD = Node("id", "head", "10.0.0.1", 0, 0, alive=True, is_head=True)


def filled(name):
    return (ROOT / name).read_text().replace("FILL-IN-", "filled-")


@pytest.fixture
def ec2():
    """A client that is only ever stubbed."""
    return boto3.client("ec2", "us-east-1", aws_access_key_id="none", aws_secret_access_key="none")


@pytest.mark.parametrize("name", ["cluster.yaml", "clusters/lab.yaml"])
def test_ray_accepts_the_file_and_adds_no_command_of_its_own(name):
    given = yaml.safe_load(filled(name))
    config = prepare_config(copy.deepcopy(given))
    validate_config(config)
    for role in ("head", "worker"):
        assert config[f"{role}_setup_commands"] == given["setup_commands"]
    assert "0.0.0.0" not in json.dumps(config)
    assert all((ROOT / source).exists() for source in given["file_mounts"].values())


def test_botocore_accepts_each_node_config(ec2):
    shape = ec2.meta.service_model.operation_model("RunInstances").input_shape
    for kind in yaml.safe_load(filled("cluster.yaml"))["available_node_types"].values():
        request = kind["node_config"] | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(request, shape)
        assert request["InstanceType"] in shape.members["InstanceType"].enum
        with pytest.raises(ParamValidationError):
            validate_parameters(request | {"InstanceTyp": "m6i.large"}, shape)


def test_kuberays_schema_accepts_the_manifest():
    """`KUBERAY_CRD` may name KubeRay's ray-operator/config/crd/bases/ray.io_rayclusters.yaml."""
    crd = os.environ.get("KUBERAY_CRD", Path(__file__).with_name("raycluster.schema.yaml"))
    versions = yaml.safe_load(Path(crd).read_text())["spec"]["versions"]
    (schema,) = (v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == "v1")
    manifest = yaml.safe_load(filled("clusters/kuberay.yaml"))
    jsonschema.validate(manifest, closed(schema))
    manifest["spec"]["workerGroupSpecs"][0]["maxReplica"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(manifest, closed(schema))


def closed(schema):
    """Kubernetes drops unknown fields silently, so here they are errors."""
    if not isinstance(schema, dict):
        return schema
    strict = {key: closed(value) for key, value in schema.items()}
    is_object = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | strict if is_object else strict


def test_the_manifest_repeats_rays_version_and_its_own_workers_truly():
    spec = yaml.safe_load(filled("clusters/kuberay.yaml"))["spec"]
    assert f"ray=={spec['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    (head,) = spec["headGroupSpec"]["template"]["spec"]["containers"]
    (told,) = (json.loads(v["value"]) for v in head["env"] if v["name"] == "ENGINE_NODE_TYPES")
    (group,) = spec["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    sizes = {"CPU": int(limits["cpu"]), "GPU": int(limits["nvidia.com/gpu"])}
    assert told == {group["groupName"]: {"resources": sizes, "max_workers": group["maxReplicas"]}}


@needs("shellcheck")
def test_gpus_auto_counts_workers_that_are_scaled_to_zero():
    kinds = node_types_of([HEAD], yaml.safe_load(filled("cluster.yaml")))
    assert capacity_of(kinds, Resources()) == (16, 8, 1)
    with pytest.raises(InputError, match="the nodes can hold 0"):
        capacity_of(kinds, Resources(cpus=9))


def test_a_labs_listed_workers_are_awaited():
    config = prepare_config(yaml.safe_load(filled("clusters/lab.yaml")))
    assert machines_to_come([HEAD], config) == ["filled-WORKER-IP"]
    worker = HEAD._replace(address="filled-WORKER-IP", is_head=False)
    assert machines_to_come([HEAD, worker], config) == []


def test_a_labs_worker_counts_once_while_it_rejoins():
    config = prepare_config(yaml.safe_load(filled("clusters/lab.yaml")))
    lost = Node("1", "worker", "filled-WORKER-IP", 8, 1, alive=False, is_head=False)
    for nodes in ([lost], [lost, lost._replace(id="2")], [lost, lost._replace(alive=True)]):
        assert capacity_of(node_types_of([HEAD, *nodes], config), Resources()) == (1, 8, 1)
    assert len(node_types_of([HEAD, lost._replace(address="unlisted")], config)) == 1


def test_cluster_yaml_counts_only_once_it_is_filled_in(project):
    project.write("cluster.yaml", (ROOT / "cluster.yaml").read_text())
    assert choose_place().is_local
    with pytest.raises(InputError, match=r"fill in the placeholders at cluster.yaml:\d+"):
        choose_place(cluster="cluster.yaml")
    project.write("cluster.yaml", filled("cluster.yaml"))
    assert choose_place().storage(None) == "s3://filled-BUCKET/runs"
    assert choose_place(local=True).storage(None) == "runs"


def test_each_person_must_name_their_own_cluster(project):
    text = filled("cluster.yaml").replace("filled-YOUR-NAME", "FILL-IN-YOUR-NAME")
    line = text[: text.index("\ncluster_name:")].count("\n") + 2
    with pytest.raises(InputError, match=rf"placeholders at cluster.yaml:{line}\.$"):
        choose_place(cluster=project.write("cluster.yaml", text).name)


def test_the_head_on_aws_is_found_by_rays_tags(project, ec2, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))
    cluster = read_cluster(project.write("cluster.yaml", filled("cluster.yaml")))
    head = {"InstanceId": "i-1", "PublicIpAddress": "192.0.2.7", "KeyName": "ray-key"}
    with Stubber(ec2) as aws:
        for instances in ([head], [head], []):
            aws.add_response("describe_instances", {"Reservations": [{"Instances": instances}]})
        with pytest.raises(SomeoneElses, match="choose another cluster_name"):
            aws_login(cluster, ec2)
        project.write(".ssh/ray-key.pem", "")
        login = aws_login(cluster, ec2)
        assert (login.host, login.user, login.key.name) == ("192.0.2.7", "ubuntu", "ray-key.pem")
        with pytest.raises(NoAnswer, match="none is running"):
            aws_login(cluster, ec2)


@needs("ssh")
def test_a_head_that_does_not_answer_is_exit_2(project):
    project.write(
        "cluster.yaml",
        """
        cluster_name: gone
        provider: {type: local, head_ip: 127.0.0.1, worker_ips: []}
        auth: {ssh_proxy_command: "false"}
        """,
    )
    said = project.run("sweep", with_toy(project, "method: toy.py:train"), code=2).stderr
    assert "`ray up cluster.yaml`" in said and "--local" in said
