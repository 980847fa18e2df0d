"""When waiting for nodes is hopeless. `test_cluster.py` gets the events from a real autoscaler."""

from types import SimpleNamespace

import pytest

from engine.runtime import waiting
from engine.runtime.launches import Launches
from engine.runtime.private import Event
from engine.schedule.capacity import Capacity


def refused(code, node_type="gpu"):
    return [Event("other", node_type, node="asked"), Event("refused", node_type, f"{code}: No.")]


def after(events, earlier=()):
    news = iter([earlier, events])
    launches = Launches(SimpleNamespace(news=lambda: next(news), folder="logs"))
    launches.look()
    return launches


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("engine.runtime.launches.PATIENCE_SECONDS", 0)


@pytest.mark.parametrize(
    ("code", "cause", "hopeless"),
    [
        ("MaxSpotInstanceCountExceeded", "quota", True),
        ("VcpuLimitExceeded", "quota", True),
        ("UnauthorizedOperation", "lacks a permission", True),
        ("InvalidAMIID.NotFound", "node_config", True),
        ("InsufficientInstanceCapacity", "no capacity", False),
        ("RequestLimitExceeded", "the cloud refused", False),
    ],
)
def test_each_refusal_is_named_and_only_permanent_ones_end_the_wait(
    impatient, code, cause, hopeless
):
    launches = after(refused(code))
    (sentence,) = launches.causes()
    assert cause in sentence and code in sentence
    assert launches.are_hopeless(["gpu"], had_nodes=False) == hopeless


def test_a_refusal_must_last():
    assert not after(refused("UnauthorizedOperation")).are_hopeless(["gpu"], had_nodes=False)


def test_a_quota_is_waited_out_while_a_node_may_still_come(impatient):
    quota = refused("VcpuLimitExceeded")
    assert not after(quota).are_hopeless(["gpu"], had_nodes=True)
    assert not after(quota).are_hopeless(["gpu", "on_demand"], had_nodes=False)
    assert not after(quota, [Event("starting", "gpu", node="a")]).are_hopeless(["gpu"], False)
    assert after([*quota, Event("launched", "gpu")]).causes() == []
    assert after([], earlier=quota).causes() == []


def test_failed_setups_end_the_wait_once_their_companions_have_failed_too():
    a, b, c, d = (Event("starting", "gpu", node=node) for node in "abcd")
    failed = [Event("setup failed", "gpu", "pip", node) for node in "abc"]
    assert not after([a, failed[0]]).are_hopeless(["gpu"], False)
    assert not after([a, b, c, *failed[:2]]).are_hopeless(["gpu"], False)
    assert after([a, b, c, *failed[:2], d, failed[2]]).are_hopeless(["gpu"], False)


def test_a_node_that_has_just_joined_is_given_time_to_start_its_task(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 500)
    monkeypatch.setattr(waiting, "time", clock)
    running, capacity = {"task": SimpleNamespace(workers=1)}, Capacity(1, 8, 1)
    dispatcher = SimpleNamespace(running=running, unplaced={"task": 0}, capacity=capacity, rooms={})
    monitor = waiting.ClusterMonitor(dispatcher, None, print, on_cluster=False)
    assert monitor._waiting_for([])
    dispatcher.rooms = {"joined": 1}
    assert not monitor._waiting_for([])
    clock.monotonic = lambda: 501 + waiting.START_SECONDS
    assert monitor._waiting_for([])
