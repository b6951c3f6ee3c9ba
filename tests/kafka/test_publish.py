"""Publishing, snapshots and trims."""

import weakref

import orjson
import pytest

from perceptide import Classifier
from perceptide.clients.interface import Interrupted
from perceptide.errors import PerceptideError
from perceptide.log.replica import Replica
from perceptide.model.model import Model
from perceptide.settings import MEGABYTE
from tests.kafka.groups import posts
from tests.processes import wait_until

FLIPPED = {"good": "bad", "bad": "good"}


def test_a_model_from_pipe_is_refused_until_it_is_published_and_then_starts_the_group(group, perceptide):
    state = group.state().path
    perceptide("pipe", "--state", state, input=b"\n".join(map(orjson.dumps, posts(0, 200))))
    with pytest.raises(PerceptideError, match=r"(?s)not trained by a worker.*perceptide publish"):
        group.run()
    places = ["--brokers", group.brokers, "--client", group.client, "--group", group.name, "--state", state]
    assert "is as old as" in perceptide("publish", *places, "--at", "2h", status=1).stderr
    assert "200 events" in perceptide("publish", *places, "--memory", "8MB").stdout

    [event] = posts(200, 201)
    group.send([event])
    group.run()
    [prediction] = group.predictions()
    assert (prediction["learned"], prediction["label"]) == (200, event["label"])
    assert (group.learned(), group.model().settings.memory) == (201, 8 * MEGABYTE)


def test_a_live_group_is_rolled_back_and_resized(new_group):
    group = new_group(partitions=2)
    workers = [group.start(name, checkpoint_every=1) for name in "ab"]

    def all_have(learned):
        wait_until(lambda: group.learned("a") == group.learned("b") == learned)

    wait_until(lambda: group.holders() == 2)
    group.send(posts(0, 200))
    all_have(200)
    good = group.state().checkpoints()[0]
    fingerprint = group.model().fingerprint()
    group.send([event | {"label": FLIPPED[event["label"]]} for event in posts(200, 600)])
    all_have(600)

    group.publish(at=good.time)
    all_have(200)
    assert group.model("a").fingerprint() == group.model("b").fingerprint() == fingerprint

    group.publish(memory=32 * MEGABYTE, labels=("good", "bad"))
    wait_until(lambda: all(group.model(name).settings.memory == 32 * MEGABYTE for name in "ab"))
    group.send([*posts(600, 700), {"id": "700", "text": "what", "label": "odd"}])
    all_have(300)
    wait_until(group.drained)
    for stop in workers:
        stop()
    fingerprint = group.model("b").fingerprint()
    assert group.model("a").fingerprint() == fingerprint
    truths = {event["id"]: event["label"] for event in posts(600, 700)}
    assert {one["id"]: one["label"] for one in group.predictions() if one["id"] in truths} == truths
    assert group.ids() == list(range(700))

    group.forget_checkpoints("a")
    group.run("a")
    assert group.model("a").fingerprint() == fingerprint
    assert sum(group.state().load().extra["learned_to"].values()) >= 700


def test_a_resize_keeps_the_labels_since_the_checkpoint_and_those_that_come_meanwhile(group, monkeypatch):
    def resize_slowly(*arguments):
        group.send(posts(100, 150))
        wait_until(group.drained)
        return with_settings(*arguments)

    with_settings = Model.with_settings
    monkeypatch.setattr(Model, "with_settings", resize_slowly)
    stop = group.start(checkpoint_every=3600)
    wait_until(group.state().checkpoints)
    group.send(posts(0, 100))
    wait_until(group.drained)
    assert group.learned() == 0
    group.publish(memory=32 * MEGABYTE)
    stop()
    live = group.model()
    assert (live.learned, live.settings.memory) == (150, 32 * MEGABYTE)
    group.forget_checkpoints()
    group.run()
    assert group.model().fingerprint() == live.fingerprint()


def test_texts_expire_from_the_log_and_new_and_stale_workers_join_from_a_snapshot(new_group):
    group = new_group(partitions=2)
    group.send(posts(0, 50))
    group.run("a")
    stale = group.state().checkpoints()[0].path
    stale_bytes = stale.read_bytes()
    first = group.start("a", keep_lessons=1)
    group.send(posts(50, 300))
    wait_until(lambda: group.learned() == 300)
    changed = group.state().load().extra["place"]["changed"]
    wait_until(lambda: group.admin.span(group.lessons, 0).start >= changed)
    assert all(key for batch in group.read(group.lessons) for key in batch.keys)

    second = group.start("b")
    wait_until(lambda: group.holders() == 2)
    first()
    group.forget_checkpoints("a")
    stale.write_bytes(stale_bytes)
    first = group.start("a")
    group.send(posts(300, 400))
    wait_until(group.drained)
    first(), second()
    assert (group.ids(), group.learned("b")) == (list(range(400)), 400)
    assert group.model("a").fingerprint() == group.model("b").fingerprint()


def test_a_publication_that_never_finished_changes_nothing(group, monkeypatch):
    def cut_short(frozen, extra):
        yield b"half a model"
        raise KeyboardInterrupt

    group.send(posts(0, 50))
    group.run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("perceptide.log.publish.checkpoint_bytes", cut_short)
        group.publish(memory=MEGABYTE)
    group.send(posts(50, 100))
    group.forget_checkpoints()
    group.run()
    assert group.learned() == 100 and group.model().settings.memory > MEGABYTE


@pytest.fixture
def publish(group, perceptide):
    places = ["--brokers", group.brokers, "--client", group.client, "--group", group.name]
    return lambda *options, **how: perceptide("publish", *places, *options, **how)


def test_nothing_learned_is_given_up_without_being_asked_for(group, publish, tmp_path):
    group.run()
    untrained = group.state().checkpoints()[0].time.isoformat()
    group.send(posts(0, 100))
    group.run()
    state, counts = group.state().path, group.model().label_counts
    other = Classifier(memory=MEGABYTE)
    other.learn_many(["love", "hate"], ["good", "terrible"])
    other.save(tmp_path / "other.model")
    end = group.admin.span(group.lessons, 0).end

    refusals = {
        ("--state", state, "--labels", "good,complaint"): f"'bad' ({counts['bad']} events)",
        ("--state", tmp_path / "other.model"): f"'bad' ({counts['bad']} events)",
        ("--state", state, "--at", untrained): "has learned nothing",
        ("--rename", "bda=complaint"): "no label 'bda'",
    }
    for options, message in refusals.items():
        assert message in publish(*options, status=1).stderr
    assert group.admin.span(group.lessons, 0).end == end

    said = publish("--state", tmp_path / "other.model", "--drop", "bad").stdout
    assert f"Labels that go: bad ({counts['bad']})" in said and "98 events fewer" in said
    group.run()
    assert group.model().label_counts == {"good": 1, "terrible": 1}
    publish("--state", state, "--at", untrained, "--force")
    group.run()
    assert group.learned() == 0


def test_labels_of_a_live_group_are_renamed_merged_and_dropped(group, publish):
    odd = [
        {"id": f"{number}", "text": "hate", "label": label} for number, label in ((900, "bda"), (901, "junk"))
    ]
    stop = group.start(checkpoint_every=3600)
    group.send([*posts(0, 100), *odd])
    wait_until(lambda: group.written() >= 102)
    publish("--rename", "bad=complaint", "--rename", "BDA=complaint", "--drop", "junk")
    wait_until(lambda: "complaint" in group.model().labels)
    group.send(posts(100, 150))
    wait_until(group.drained)
    stop()
    good = sum(event["label"] == "good" for event in posts(0, 150))
    assert group.model().label_counts == {"good": good, "complaint": 151 - good}
    assert {one["label"] for one in group.predictions()[102:]} == {"good", "complaint"}
    fingerprint = group.model().fingerprint()
    group.forget_checkpoints()
    group.run()
    assert group.model().fingerprint() == fingerprint


def test_a_worker_lets_its_model_go_before_it_reads_a_published_one_and_outlives_an_outage_then(
    group, monkeypatch
):
    def vacate(replica):
        old = weakref.ref(replica.model)
        real(replica)
        were_freed.append(old() is None)
        if len(were_freed) == 1:
            raise Interrupted("an outage")

    real, were_freed = Replica.vacate, []
    monkeypatch.setattr(Replica, "vacate", vacate)
    group.send(posts(0, 200))
    stop = group.start(checkpoint_every=1)
    wait_until(lambda: group.learned() == 200)
    group.publish(memory=32 * MEGABYTE)
    group.send(posts(200, 300))
    wait_until(lambda: group.learned() == 300)
    stop()
    assert (were_freed, group.model().settings.memory, group.ids()) == (
        [True, True],
        32 * MEGABYTE,
        [*range(300)],
    )
