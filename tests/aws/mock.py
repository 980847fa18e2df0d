"""moto as EC2 and S3, with a spot quota and the shipped permissions. It runs on the `cloud` host.

It talks to the tests through /mnt. It reads `quota`, the spot instances that the account may have,
and `preempt`, an instance to take away. It writes `instances.json` and `requests`.

A request's access key is the name of a resource in clusters/aws-iam.yaml, and it is refused unless
that resource's statements allow its action on its target. Their conditions are not evaluated.
"""

import io
import itertools
import json
import logging
import os
import re
import threading
import time
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qs

import yaml
from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import ec2_backends, elastic_network_interfaces, instances, subnets
from moto.ec2.responses.instances import InstanceResponse
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.models import FakeKey, s3_backends
from werkzeug.serving import make_server

SHARED = Path("/mnt")
NETWORK = "10.77.0."
PROFILES = {"engine-head": "HeadRole", "engine-worker": "WorkerRole"}
RESOURCES = yaml.safe_load((SHARED / "aws-iam.yaml").read_text())["Resources"]

ec2 = ec2_backends[DEFAULT_ACCOUNT_ID]["us-east-1"]
launching, reading = threading.Lock(), threading.Lock()


def allows(who, action, target):
    properties = RESOURCES[who]["Properties"]
    for policy in properties.get("Policies", [properties]):
        for statement in policy["PolicyDocument"]["Statement"]:
            targets = map(_named, statement["Resource"])
            if action in statement["Action"] and any(fnmatchcase(target, t) for t in targets):
                return True
    return False


def _named(resource):
    if "Fn::Sub" in resource:
        return resource["Fn::Sub"].rpartition(":::")[2].replace("${Bucket}", "bucket")
    return resource["Fn::GetAtt"][0] if "Fn::GetAtt" in resource else resource


def needs(service, request):
    """The actions that AWS would ask about, each with its target."""
    if service == "s3":
        target, method = request["PATH_INFO"].lstrip("/"), request["REQUEST_METHOD"]
        query = parse_qs(request["QUERY_STRING"], keep_blank_values=True)
        if not target.partition("/")[2]:
            if "delete" in query:
                return [("s3:DeleteObject", target.rstrip("/") + "/")]
            listing = method in ("GET", "HEAD")
            return [("s3:ListBucket" if listing else "s3:CreateBucket", target.rstrip("/"))]
        deleting = "AbortMultipartUpload" if "uploadId" in query else "DeleteObject"
        verbs = {"GET": "GetObject", "HEAD": "GetObject", "DELETE": deleting}
        return [(f"s3:{verbs.get(method, 'PutObject')}", target)]
    body = request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
    request["wsgi.input"] = io.BytesIO(body)
    form = {name: values[0] for name, values in parse_qs(body.decode()).items()}
    wanted = [(f"{service}:{form['Action']}", "")]
    if form["Action"] == "RunInstances":
        role = PROFILES[form["IamInstanceProfile.Name"]]
        wanted += [("ec2:CreateTags", ""), ("iam:PassRole", role)]
        if "InstanceMarketOptions.MarketType" in form:
            wanted.append(("iam:CreateServiceLinkedRole", ""))
    return wanted


def guarded(app):
    def answer(request, start):
        signed = re.search(r"Credential=(\w+)/\d+/[\w-]+/(\w+)/", request["HTTP_AUTHORIZATION"])
        who, service = signed.groups()
        verdicts = [(*need, allows(who, *need)) for need in needs(service, request)]
        with (SHARED / "requests").open("a") as log:
            for verdict in verdicts:
                log.write(json.dumps([who, request["REQUEST_METHOD"], *verdict]) + "\n")
        if all(allowed for *_, allowed in verdicts):
            return app(request, start)
        code = "AccessDenied" if service == "s3" else "UnauthorizedOperation"
        error = f"<Error><Code>{code}</Code><Message>{who} may not.</Message></Error>"
        start("403 Forbidden", [("Content-Type", "text/xml")])
        if service != "s3":
            error = f"<Response><Errors>{error}</Errors></Response>"
        return [] if request["REQUEST_METHOD"] == "HEAD" else [error.encode()]

    return answer


def running():
    return [instance for instance in ec2.all_instances() if instance.state == "running"]


def run_instances(self, plainly=InstanceResponse.run_instances):
    with launching:
        spot = self._get_param("InstanceMarketOptions.MarketType")
        workers = sum(one.instance_type.startswith("g5") for one in running())
        if spot and workers >= int((SHARED / "quota").read_text()):
            raise EC2ClientError("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
        answer = plainly(self)
        addresses = [ip for one in running() for ip in (one.private_ip, one.public_ip)]
        if not all(address.startswith(NETWORK) for address in addresses):
            os._exit(3)  # Ray would dial it
        return answer


def kept_value(key, read=FakeKey.value.fget):
    """moto would read a whole object from disk for each range of it, and the client time out."""
    with reading:
        if "kept" not in vars(key):
            key.kept = read(key)
    return key.kept


def set_up():
    numbers = itertools.count(10)

    def address(*_, **__):
        return f"{NETWORK}{next(numbers)}"

    elastic_network_interfaces.random_private_ip = instances.random_private_ip = address
    subnets.Subnet.get_available_subnet_ip = address
    elastic_network_interfaces.NetworkInterface.check_auto_public_ip = lambda self: setattr(
        self, "public_ip", self.private_ip_address
    )
    InstanceResponse.run_instances = run_instances
    FakeKey.value = FakeKey.value.getter(kept_value)
    types = ec2.describe_instance_types  # all of them take seconds to print
    ec2.describe_instance_types = lambda *_, **__: types(["m6i.2xlarge", "g5.2xlarge"])
    for name in PROFILES:
        iam_backends[DEFAULT_ACCOUNT_ID]["global"].create_instance_profile(name, "/", [], [])
    s3_backends[DEFAULT_ACCOUNT_ID]["aws"].create_bucket("bucket", "us-east-1")


def serve():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = guarded(DomainDispatcherApplication(create_backend_app))
    server = make_server(f"{NETWORK}4", 4566, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        with launching:
            if (taken := SHARED / "preempt").exists():
                ec2.terminate_instances([taken.read_text()])
                taken.unlink()
            now = {
                one.id: [one.private_ip, PROFILES[one.iam_instance_profile["Arn"].split("/")[-1]]]
                for one in running()
            }
        (SHARED / "instances.new").write_text(json.dumps(now))
        (SHARED / "instances.new").rename(SHARED / "instances.json")
        time.sleep(0.3)


if __name__ == "__main__":
    set_up()
    serve()
