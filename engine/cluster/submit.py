"""`sweep` and `stop` from the user's machine: a Ray job is sent, followed or stopped."""

import os
import shlex
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from engine.cluster import LOOPBACK, RESUME, ClusterError, Detached, Left, NoAnswer
from engine.cluster.bundle import START_SCRIPT, Bundle, bundle_of
from engine.cluster.events import events_in
from engine.cluster.messages import Order, outcome_of
from engine.cluster.place import Place, lies_on_cluster
from engine.cluster.reach import jobs_of, tracking_uri_on
from engine.driver.request import Request, owner
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError, nearest
from engine.method.data import default_data_root, is_uri
from engine.plan.recipes import digest
from engine.runtime.connect import WORKER_ENVIRONMENT
from engine.runtime.private import ray_version_of, upload
from engine.runtime.versions import ADVICE, mismatch, own_sources, own_versions
from engine.spec import Spec
from engine.store import Store, open_store
from engine.store.files import default_storage, redact

if TYPE_CHECKING:
    from ray.job_submission import JobDetails
    from ray.job_submission import JobSubmissionClient as Jobs

POLL_SECONDS = 1
RECONNECT_SECONDS = 120
STOP_SECONDS = 20

_FOR_DATABRICKS = ("DATABRICKS_HOST", "DATABRICKS_TOKEN")
_PASSED_ON = (
    "ENGINE_CHECKPOINT_SECONDS",
    "ENGINE_MLFLOW_FOLDER",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_TRACKING_USERNAME",
)


def sweep_on_cluster(
    place: Place, request: Request, watcher: Watcher, detach: bool = False
) -> Outcome:
    storage = request.storage
    request = replace(request, storage=place.storage(storage))
    spec = request.read()
    order, bundle = _order(place, request, spec), bundle_of(spec, *_own_folders())
    sent = order.request
    tags = {
        "engine.sweep": "" if request.dry_run else spec.name,
        "engine.owner": owner(),
        "engine.store": redact(str(sent.storage)),
        "engine.spec": digest(
            [
                *sent.sides,
                *[bundle.project_digest] * bool(sent.sides),
                bundle.digest,
                sent.profile,
                sent.sets,
                str(sent.data_root),
            ]
        ),
        "engine.part": digest([sorted(sent.where), sent.rerun, sent.same_results]),
    }
    with ExitStack() as connection:
        jobs = connection.enter_context(_reached(place))
        if problem := mismatch(
            order.versions, "this machine", {"ray": ray_version_of(jobs)}, "the head"
        ):
            raise InputError(problem)
        if job := _same_job(jobs, tags, place):
            watcher.notice(f"{spec.name} is already running on {place}. Attaching.")
            if _running(jobs).get(job, {}).get("engine.project") != bundle.project_digest:
                watcher.notice(
                    "Files have changed since it began. It goes on with them as they were."
                )
        attaching = job is not None
        with _attended(place, ""):
            tags["engine.project"] = bundle.project_digest
            job = job or _submit(jobs, order, bundle, tags)
        with _attended(place, tags["engine.sweep"]):
            ending = _follow(place, connection, jobs, job, attaching, watcher, detach)
    if ending["kind"] == "begun":
        raise Left(spec.name)
    return _outcome(ending, place, storage, request.dry_run)


def await_job(place: Place, storage: str | None, name: str, watcher: Watcher) -> Outcome | None:
    """Of the sweep's latest job. None if the head is down, or knows of none."""
    with ExitStack() as connection:
        try:
            jobs = connection.enter_context(jobs_of(place))
        except NoAnswer:
            return None
        own = [job for job in jobs.list_jobs() if (job.metadata or {}).get("engine.sweep") == name]
        if not own:
            return None
        job = max(own, key=lambda job: (not job.status.is_terminal(), job.start_time or 0))
        with _attended(place, name):
            ending = _follow(place, connection, jobs, str(job.submission_id), True, watcher, False)
    return _outcome(ending, place, storage, dry_run=False)


@contextmanager
def _attended(place: Place, name: str) -> Iterator[None]:
    """`name` is of the sweep that would go on after Ctrl-C, if any."""
    try:
        yield
    except NoAnswer as cause:
        raise ClusterError(
            f"lost contact with {place} ({cause}). If it is still up, the sweep goes on: the "
            "same command attaches again."
        ) from None
    except KeyboardInterrupt:
        if not name:
            raise
        raise Detached(
            f"Detached. {name} goes on running on {place}: the same command attaches "
            f"again, and `{_stop_command(name, place)}` stops it."
        ) from None


def _outcome(ending: dict[str, Any], place: Place, storage: str | None, dry_run: bool) -> Outcome:
    outcome = outcome_of(ending, _store_if_readable(storage, place, dry_run))
    _aim_links(outcome, tracking_uri_on(place, storage) or "", place.storage(storage))
    return outcome


def stop_sweep(place: Place, name: str) -> None:
    """Returns once the sweep's jobs have ended."""
    with _reached(place) as jobs:
        sweeps = {job: tags for job, tags in _running(jobs).items() if tags.get("engine.sweep")}
        named = {job: tags for job, tags in sweeps.items() if tags["engine.sweep"] == name}
        if not named:
            running = [tags["engine.sweep"] for tags in sweeps.values()]
            hint = f" {nearest(name, running)}" if running else ""
            raise InputError(f"no sweep {name!r} is running on {place}.{hint}")
        if not (own := [job for job, tags in named.items() if tags["engine.owner"] == owner()]):
            other = next(iter(named.values()))["engine.owner"]
            raise InputError(f"{name} belongs to {other}. Set ENGINE_OWNER if that is you.")
        for job in own:
            jobs.stop_job(job)
        while not all(jobs.get_job_status(job).is_terminal() for job in own):
            time.sleep(POLL_SECONDS)


@contextmanager
def _reached(place: Place) -> Iterator["Jobs"]:
    try:
        with jobs_of(place) as jobs:
            yield jobs
    except NoAnswer as cause:
        raise place.no_answer(cause) from None


def _order(place: Place, request: Request, spec: Spec) -> Order:
    """A relative path is this machine's. An absolute one, or `~/`, is as the cluster sees it."""
    storage = str(request.storage)
    relative = "://" not in storage and not storage.startswith(("/", "~/"))
    data_root = request.data_root or (place.cluster and place.cluster.data)
    environment = {
        name: os.environ.get(name) for name in (*_PASSED_ON, *spec.plain().get("pass_env", ()))
    }
    environment |= {"ENGINE_OWNER": owner(), "MLFLOW_TRACKING_URI": tracking_uri_on(place, storage)}
    if (environment["MLFLOW_TRACKING_URI"] or "").startswith("databricks"):
        environment |= {name: os.environ.get(name) for name in _FOR_DATABRICKS}
    return Order(
        versions=own_versions(own_sources()),
        sources=own_sources(),
        folder=str(Path.cwd()),
        shared_inode=Path.cwd().stat().st_ino if relative else None,
        default_data_root=_anchored(default_data_root()),
        request=replace(
            request,
            storage=str(Path(storage).absolute()) if relative else storage,
            data_root=_anchored(data_root) if data_root else None,
            place=str(place),
        ),
        environment={name: value for name, value in environment.items() if value},
    )


def _own_folders() -> tuple[Path, list[Path]]:
    return Path(default_data_root()).resolve(), [default_storage().resolve()]


def _anchored(path: str | Path) -> str:
    return str(path if is_uri(path) or str(path).startswith("~/") else Path(path).absolute())


def _running(jobs: "Jobs") -> dict[str, dict[str, str]]:
    """The tags of each job that has yet to end."""
    unended = (job for job in jobs.list_jobs() if not job.status.is_terminal())
    return {job.submission_id: job.metadata or {} for job in unended if job.submission_id}


def _same_job(jobs: "Jobs", tags: dict[str, str], place: Place) -> str | None:
    """Other cells of a running sweep get a job of their own, but another spec is refused."""
    name = tags["engine.sweep"]
    for job, theirs in _running(jobs).items() if name else ():
        differing = {key for key in tags if theirs.get(key) != tags[key]}
        if not differing:
            return job
        if "engine.spec" in differing and differing <= {"engine.spec", "engine.part"}:
            raise InputError(
                f"{name} is running on {place} with a spec, code or data root other than this. "
                f"Let it finish, or stop it with `{_stop_command(name, place)}`."
            )
    return None


def _submit(jobs: "Jobs", order: Order, bundle: Bundle, tags: dict[str, str]) -> str:
    # URIs may hold credentials, and Ray lists a job's command and variables, and unpacks its files
    # where others can read them. So the order goes only to the head's memory.
    entrypoint = f"exec sh {START_SCRIPT} -m engine.cluster.job {upload(jobs, order.dump())}"
    variables = WORKER_ENVIRONMENT | {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}
    return jobs.submit_job(
        submission_id=f"engine-{uuid.uuid4().hex[:12]}",
        entrypoint=entrypoint,
        runtime_env={"working_dir": upload(jobs, bundle.archive), "env_vars": variables},
        metadata=tags,
    )


def _follow(
    place: Place,
    connection: ExitStack,
    jobs: "Jobs",
    job: str,
    attaching: bool,
    watcher: Watcher,
    detach: bool,
) -> dict[str, Any]:
    """Passes the job's notices on, and returns its last event. With `detach`, that it has begun."""
    seen = 0
    while True:
        try:
            # In this order, an ended job's log is whole.
            info, log = jobs.get_job_info(job), jobs.get_job_logs(job)
        except (NoAnswer, ClusterError):
            watcher.notice(f"Lost contact with {place}. Trying again.")
            jobs = _reconnect(place, connection, job)
            continue
        events = events_in(log)
        news = events[:1] + events[1:][-3:] if attaching else events[seen:]
        seen, attaching = max(seen, len(events)), False
        for event in news:
            if event["kind"] == "notice":
                watcher.notice(event["text"])
        if detach and {"kind": "begun"} in events and not info.status.is_terminal():
            return {"kind": "begun"}
        if info.status.is_terminal():
            if endings := [event for event in events if event["kind"] in ("outcome", "error")]:
                return endings[-1]
            raise _early_end(place, info, log, began=bool(events))
        time.sleep(POLL_SECONDS)


def _reconnect(place: Place, connection: ExitStack, job: str) -> "Jobs":
    """A laptop sleeps, or changes networks."""
    deadline = time.monotonic() + RECONNECT_SECONDS
    while True:
        connection.close()
        time.sleep(5 * POLL_SECONDS)
        try:
            jobs = connection.enter_context(jobs_of(place))
            jobs.get_job_logs(job)
            return jobs
        except (NoAnswer, ClusterError) as cause:
            if time.monotonic() > deadline:
                raise NoAnswer(str(cause)) from None


def _early_end(place: Place, info: "JobDetails", log: str, began: bool) -> Exception:
    if info.status == "STOPPED":
        return ClusterError(f"the sweep was stopped. {RESUME}")
    if not began and info.driver_exit_code in (1, 126, 127):
        cause = "".join(log.strip().splitlines()[-1:])
        return InputError(redact(f"the head of {place} cannot run engine: {cause}. {ADVICE}"))
    cause = "".join(str(info.message).splitlines()[:1]).partition(", last available")[0]
    return ClusterError(redact(f"the sweep's driver died on {place} ({cause}). {RESUME}"))


def _store_if_readable(storage: str | None, place: Place, dry_run: bool) -> Store:
    """The table came with the outcome, so a store that only the cluster can read is no error."""
    if not (dry_run or lies_on_cluster(storage, place)):
        with suppress(InputError):
            return open_store(place.storage(storage))
    return Store(str(default_storage()))


def _aim_links(outcome: Outcome, uri: str, storage: str) -> None:
    """Runs have their ids in the head's MLflow, so links must lead there or be left out."""
    if uri.startswith(("http://", "https://")):
        if urlsplit(uri).hostname not in LOOPBACK:  # else `engine ui` opens a tunnel to it
            outcome.mirrored.server = uri
    elif (
        not uri
        and outcome.mirrored.experiment_id
        and outcome.store.folder != Path(storage).absolute()
    ):
        outcome.mirrored.experiment_id = None
        outcome.mirrored.warnings.append("`engine ui` shows the runs in MLflow.")


def _stop_command(name: str, place: Place) -> str:
    if place.cluster is None:
        return redact(shlex.join(["engine", "stop", name, "--address", str(place.address)]))
    default = place.cluster.path == Path("cluster.yaml") and "RAY_ADDRESS" not in os.environ
    return shlex.join(
        ["engine", "stop", name, *([] if default else ["--cluster", str(place.cluster.path)])]
    )
