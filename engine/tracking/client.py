"""Writing to any MLflow, through its client."""

from collections.abc import Iterator, Mapping, Sequence

from mlflow.entities import Metric, Param, RunTag, ViewType

from engine.tracking.database import open_client
from engine.tracking.entities import Experiment, ListedRun, Point, RunContents


class ClientWriter:
    """A run that it has not finished writing is left RUNNING. It can remove or change no point."""

    can_retract = False

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._client = open_client(uri)

    def find_experiment(self, name: str) -> Experiment | None:
        if (found := self._client.get_experiment_by_name(name)) is None:
            return None
        is_deleted = found.lifecycle_stage == "deleted"
        return Experiment(found.experiment_id, found.artifact_location, is_deleted, found.tags)

    def create_experiment(self, name: str, place: str | None, tags: dict[str, str]) -> Experiment:
        made = self._client.get_experiment(self._client.create_experiment(name, place, tags))
        return Experiment(made.experiment_id, made.artifact_location, False, made.tags)

    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        """None removes a tag."""
        for name, value in tags.items():
            if value is None:
                self._client.delete_experiment_tag(experiment.id, name)
            else:
                self._client.set_experiment_tag(experiment.id, name, value)

    def runs(self, experiment: Experiment, tags: Mapping[str, str]) -> Iterator[ListedRun]:
        """Those that have all of `tags`, newest first."""
        condition = " and ".join(f"tags.{name} = '{value}'" for name, value in tags.items())
        token = None
        while True:
            page = self._client.search_runs(
                [experiment.id], condition, ViewType.ALL, 1000, page_token=token
            )
            for run in page:
                info, data, is_deleted = run.info, run.data, run.info.lifecycle_stage == "deleted"
                own = data.tags, data.metrics, data.params
                yield ListedRun(info.run_id, info.run_name, info.status, is_deleted, *own)
            if not (token := page.token):
                return

    def put(self, experiment: Experiment, run_id: str | None, run: RunContents) -> str:
        """Without a `run_id`, a new run."""
        client = self._client
        if run_id is None:
            held = client.create_run(experiment.id, run.began, run.identity, run.name)
            run_id = str(held.info.run_id)
        else:
            client.update_run(run_id, "RUNNING", run.name)
            client.log_batch(run_id, tags=[RunTag(*tag) for tag in run.identity.items()])
            held = client.get_run(run_id)
        latest = {m.key: m for m in held.data.to_proto().metrics}
        points = list(run.points)
        for name, value in run.values.items():
            if (was := latest.get(name)) is None:
                points.append((name, value, 0, run.ended))
            elif was.value != value:
                points.append((name, value, was.step, max(run.ended, was.timestamp + 1)))
        client.log_batch(
            run_id,
            [Metric(name, value, time, step) for name, value, step, time in points],
            [Param(*param) for param in run.params.items() if param[0] not in held.data.params],
            [RunTag(*tag) for tag in run.tags.items()],
        )
        if run.attach:
            run.attach(held.info.artifact_uri)
        if run.status != "RUNNING":
            client.set_terminated(run_id, run.status, run.ended)
        return run_id

    def extend(self, run_id: str, points: Sequence[Point]) -> None:
        self._client.log_batch(run_id, [Metric(k, v, time, step) for k, v, step, time in points])

    def relabel(
        self, run_id: str, name: str, tags: Mapping[str, str], params: Mapping[str, str]
    ) -> None:
        self._client.update_run(run_id, name=name)
        self._client.log_batch(
            run_id, [], [Param(*p) for p in params.items()], [RunTag(*t) for t in tags.items()]
        )

    def delete(self, run_id: str, ended: int) -> None:
        self._client.set_terminated(run_id, "KILLED", ended)
        self._client.delete_run(run_id)

    def attach_texts(self, run_id: str, texts: Mapping[str, str]) -> None:
        for file, text in texts.items():
            self._client.log_text(run_id, text, file)

    def flush(self) -> None:
        pass
