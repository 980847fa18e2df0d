"""Where a cluster file's head is, and how to log in to it."""

import shlex
from pathlib import Path
from typing import Any

from engine.cluster import ANSWER_SECONDS, NoAnswer
from engine.cluster.file import ClusterFile
from engine.cluster.ssh import Login
from engine.method import InputError
from engine.method.made import cache_folder


class SomeoneElses(InputError):
    """The head is up, and this machine has no key to it."""


def login_of(cluster: ClusterFile) -> Login:
    provider, auth = cluster.content["provider"], cluster.content.get("auth") or {}
    if provider.get("type") == "aws":
        return aws_login(cluster, _ec2(provider))
    host = provider.get("external_head_ip") or provider.get("head_ip")
    if provider.get("type") != "local" or not host:
        raise InputError(
            f"engine finds the head of an `aws` cluster, or of a `local` one with a `head_ip`. For "
            f"this one, keep `ray dashboard {shlex.quote(str(cluster.path))}` running and add "
            "--address http://127.0.0.1:8265."
        )
    return _login(str(host), auth, auth.get("ssh_private_key"))


def aws_login(cluster: ClusterFile, ec2: Any) -> Login:
    """By the tags that `ray up` gives it. Ray's own look-up would create keys and roles."""
    from botocore.exceptions import BotoCoreError, ClientError

    provider, auth = cluster.content["provider"], cluster.content.get("auth") or {}
    wanted = {
        "tag:ray-cluster-name": cluster.name,
        "tag:ray-node-type": "head",
        "instance-state-name": "running",
    }
    try:
        found = ec2.describe_instances(
            Filters=[{"Name": name, "Values": [value]} for name, value in wanted.items()]
        )
    except (BotoCoreError, ClientError) as error:
        raise NoAnswer(f"AWS says: {error}") from None
    heads = [instance for group in found["Reservations"] for instance in group["Instances"]]
    if not heads:
        raise NoAnswer(f"none is running in {provider['region']}")
    head = heads[0]
    public = None if provider.get("use_internal_ips") else head.get("PublicIpAddress")
    key = auth.get("ssh_private_key") or f"~/.ssh/{head.get('KeyName')}.pem"
    if not Path(key).expanduser().exists():
        raise SomeoneElses(
            f"the head of {cluster.name} was started with the key {key}, which this machine "
            "lacks. If it is a colleague's, `ray up` would replace it: choose another "
            f"cluster_name in {cluster.path}. To share it, copy that key and ~/.ray/auth_token."
        )
    # AWS reuses addresses, so a host key is remembered under the instance's id.
    known_hosts = cache_folder() / "known_hosts"
    known_hosts.parent.mkdir(parents=True, exist_ok=True)
    options = (f"HostKeyAlias={head['InstanceId']}", f'UserKnownHostsFile="{known_hosts}"')
    return _login(public or head["PrivateIpAddress"], auth, key, options)


def _login(
    host: str, auth: dict[str, Any], key: str | None, options: tuple[str, ...] = ()
) -> Login:
    if proxy := auth.get("ssh_proxy_command"):
        options += (f"ProxyCommand={proxy}",)
    file = Path(key).expanduser() if key else None
    return Login(host, str(auth.get("ssh_user", "ubuntu")), file, options)


def _ec2(provider: dict[str, Any]) -> Any:
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
    except ImportError:
        raise InputError("a cluster on AWS needs boto3: install engine's `aws` extra.") from None
    seconds = ANSWER_SECONDS / 4
    config = Config(connect_timeout=seconds, read_timeout=seconds, retries={"max_attempts": 1})
    credentials = provider.get("aws_credentials") or {}
    try:
        return boto3.client("ec2", provider.get("region"), config=config, **credentials)
    except BotoCoreError as error:
        raise NoAnswer(f"AWS says: {error}") from None
