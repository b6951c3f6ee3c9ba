"""The guarantee, on a long stream: equal to `pipe`, through kills, and on several workers."""

import gzip
import json
import time
from importlib.resources import files
from itertools import islice

import orjson
import pytest

from benchmarks.inputs import recombined
from perceptide.state.folder import StateFolder
from tests.kafka.groups import posts
from tests.processes import wait_until

EVENTS = 49_570
OFTEN = "--checkpoint-every=3"


@pytest.fixture(scope="module")
def events(request):
    """SemEval's tweets. Without the data sets, as many texts made of halves of the demo's posts."""
    try:
        folder = request.getfixturevalue("shared_data")
    except pytest.skip.Exception:
        demo = map(json.loads, (files("perceptide.demo") / "posts.jsonl").read_bytes().splitlines())
        made = islice(recombined([(post["text"], post["label"]) for post in demo]), EVENTS)
        return [{"id": str(n), "text": text, "label": label} for n, (text, label) in enumerate(made)]
    with gzip.open(folder / "streams" / "semeval.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def from_pipe(events, perceptide, tmp_path_factory):
    """The predictions and fingerprint that `pipe` gives."""
    state, lines = tmp_path_factory.mktemp("pipe"), b"\n".join(map(orjson.dumps, events))
    piped = perceptide("pipe", "--state", state, input=lines).stdout.splitlines()
    return list(map(orjson.loads, piped)), StateFolder(state).load().model.fingerprint()


def accuracy(events, predictions):
    truth = {event["id"]: event["label"] for event in events}
    assert sorted(prediction["id"] for prediction in predictions) == sorted(truth)
    return 100 * sum(one["label"] == truth[one["id"]] for one in predictions) / len(truth)


def send_steadily(group, events, rate):
    """A hundred times a second. A sender that is late sends all that is due, and so keeps the rate."""
    began, sent = time.monotonic(), 0
    while sent < len(events):
        time.sleep(max(0, began + sent / rate - time.monotonic()))
        due = int((time.monotonic() - began) * rate) + rate // 100
        group.send(events[sent:due])
        sent = due


def start_sharing(group, names):
    """Workers that each hold a partition by the time this returns."""
    # The last is a new interpreter, so that not all hash strings alike.
    workers = {name: group.spawn(name, OFTEN, fork=name != names[-1]) for name in names}

    def shared():
        assert all(worker.running for worker in workers.values())
        return group.holders() == len(names) and all(group.state(name).checkpoints() for name in names)

    wait_until(shared)
    return workers


def drain(group, workers, labels):
    """Stop the workers once the group is idle. They must all have learned `labels` events, and be alike."""
    wait_until(group.drained)
    wait_until(lambda: time.sleep(0.5) or all(group.learned(name) >= labels for name in workers))
    for worker in workers.values():
        worker.process.terminate()
    assert [worker.process.wait(60) for worker in workers.values()] == [0] * len(workers)
    [(learned, _)] = {(model.learned, model.fingerprint()) for model in map(group.model, workers)}
    assert learned == labels


@pytest.mark.long(70)
def test_a_worker_gives_what_pipe_gives_although_it_is_killed_twice(group, events, from_pipe):
    piped, fingerprint = from_pipe
    for first, last in [(0, 20_000), (20_000, 40_000)]:
        worker = group.spawn("a", "--checkpoint-every=0.5")
        group.send(events[first : first + 5000])
        wait_until(lambda: group.written() >= first + 5000 or not worker.running)  # noqa: B023
        group.send(events[first + 5000 : last])
        assert worker.running
        worker.kill()
    group.send(events[40_000:])
    assert group.spawn("a", "--until-idle=0.5").process.wait(200) == 0

    predictions = group.predictions()
    assert len(predictions) == EVENTS
    assert predictions == piped
    assert accuracy(events, predictions) >= 65
    assert group.model().fingerprint() == fingerprint


@pytest.mark.long(50)
@pytest.mark.alone
def test_four_workers_at_2000_a_second_are_one_model_and_answer_each_event_once(new_group, events):
    """Their accuracy depends on the machine's speed, so the `sharing` benchmark holds it to its bound."""
    group = new_group(partitions=4)
    workers = start_sharing(group, "abcd")
    send_steadily(group, events, 2000)
    drain(group, workers, EVENTS)
    assert sorted(one["id"] for one in group.predictions()) == sorted(event["id"] for event in events)


@pytest.mark.long(40)
@pytest.mark.alone
def test_labels_1000_events_late_are_all_learned_by_two_workers_across_a_kill(new_group, events, perceptide):
    texts = [{"id": event["id"], "text": event["text"]} for event in events]
    labels = [{"id": event["id"], "label": event["label"]} for event in events]
    stream = [*texts[:1000], *(one for pair in zip(labels, texts[1000:], strict=False) for one in pair)]
    stream += labels[-1000:]
    group = new_group(partitions=2)
    workers = start_sharing(group, "ab")
    send_steadily(group, stream[:50_000], 10_000)
    workers["a"].kill()
    workers["a"] = group.spawn("a", OFTEN)
    before = group.partitions_written()
    group.send(stream[50_000:50_100])
    wait_until(lambda: all(map(int.__gt__, group.partitions_written(), before, strict=False)))
    send_steadily(group, stream[50_100:], 10_000)
    drain(group, workers, EVENTS)
    assert group.read(group.dead) == []
    # The delay itself costs accuracy on this bursty stream, so the yardstick has the same delay.
    piped = perceptide("pipe", input=b"\n".join(map(orjson.dumps, stream))).stdout.splitlines()
    assert accuracy(events, group.predictions()) >= accuracy(events, list(map(orjson.loads, piped))) - 1


def test_a_partition_takes_its_waiting_texts_along_when_another_worker_joins(new_group):
    group = new_group(partitions=2)
    group.send(posts(0, 100, labelled=False))
    first = group.start("a")
    wait_until(lambda: len(group.predictions()) == 100)
    second = group.start("b")
    wait_until(lambda: group.holders() == 2)
    late = [{"id": event["id"], "label": event["label"]} for event in posts(0, 100)]
    group.send(late + late)
    wait_until(group.drained)
    first(), second()
    assert (group.ids(), group.learned("a"), group.read(group.dead)) == (list(range(100)), 100, [])
    assert group.model("a").fingerprint() == group.model("b").fingerprint()
