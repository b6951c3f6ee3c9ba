"""What can go wrong. Each fault strikes a worker that has just committed, and returns False if it missed."""

import json
import shutil
import signal
import subprocess
import threading
import time
from functools import partial

from confluent_kafka import Producer

from tests.chaos.launcher import COMMIT_STEPS
from tests.chaos.proxy import Loss
from tests.chaos.workers import HANG_SECONDS, SESSION_SECONDS, TRANSACTION_SECONDS
from tests.processes import python_module


def kill(storm, seat, chance):
    time.sleep(chance.uniform(0, 1.5))
    seat.kill()
    return True


def kill_at(step, storm, seat, chance):
    # Only one worker of the group writes snapshots.
    struck = seat.strike_at(step, signal.SIGKILL, *([4] if step == "in-snapshot" else []))
    if struck:
        seat.kill()
    return struck


def freeze_at(step, storm, seat, chance):
    if step is None:
        time.sleep(chance.uniform(0, 1))
        seat.signal(signal.SIGSTOP)
    elif not seat.strike_at(step, signal.SIGSTOP):
        return False
    time.sleep(chance.uniform(SESSION_SECONDS + 2, TRANSACTION_SECONDS + 3))
    if step == "before-begin":
        # It does most harm by waking once another has answered the events that it holds.
        storm.wait_for_any_commit()
    seat.signal(signal.SIGCONT)
    return True


def drop_reply(lasting, storm, seat, chance):
    loss = storm.cluster.losses[seat.name] = Loss(lasting)
    seat.wait_for(loss.happened.is_set, "a commit")
    return True


def kill_broker(storm, seat, chance):
    with storm.broker_lock:
        storm.cluster.partitions()
        node = chance.choice(list(storm.cluster.nodes.values()))
        node.kill()
        # A worker that cannot reach Kafka as it starts rightly gives up, so none starts meanwhile.
        node.start()
    return True


def kill_leader(topic, storm, seat, chance):
    """The node stays down until the worker has committed without it."""
    with storm.broker_lock:
        node = storm.cluster.leader(topic.format(group=storm.group))
        node.kill()
        try:
            # The first may have been on its way already.
            seat.wait_for_commit()
            seat.wait_for_commit()
        finally:
            node.start()
    return True


def delete_state(storm, seat, chance):
    seat.kill()
    shutil.rmtree(seat.state)
    return True


def damage_state(how_many, storm, seat, chance):
    seat.kill()
    newest = sorted(seat.state.glob("*.checkpoint"), reverse=True)[:how_many]
    for path in newest:
        data = bytearray(path.read_bytes())
        at = chance.randrange(len(data) or 1)
        if chance.random() < 0.5:
            del data[at:]
        elif data:
            data[at] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
    return bool(newest)


def abort_upstream(storm, seat, chance):
    before = storm.upstream.aborts
    storm.upstream.abort_next.set()
    seat.wait_for(lambda: storm.upstream.aborts > before, "an abort upstream")
    return True


_FORGETTING = threading.Lock()


def forget(options, storm, seat, chance):
    """A careless labeller's labels are learned and then forgotten, amid whatever else goes on."""

    def send(topic, *events):
        producer = Producer(
            {"bootstrap.servers": storm.cluster.direct, "enable.idempotence": True, "log_level": 0}
        )
        for event in events:
            producer.produce(f"{storm.group}.{topic}", json.dumps(event), partition=0)
        assert not producer.flush(HANG_SECONDS)

    def says(words, *more):
        places = "--brokers", storm.cluster.direct, "--group", storm.group, "--client", seat.client
        command = [*python_module("perceptide"), "forget", *places, "--labeller", name, *more]
        result = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
        seat.note(f"forget {more}: {result.stdout} {result.stderr}")
        return words in result.stdout

    name = f"careless{chance.getrandbits(32)}"
    careless = [
        {"id": f"{name}-{n}", "text": f"any{n}", "label": "careless", "labeller": name} for n in range(20)
    ]
    # While a label waits the log is not trimmed past it, which keeps the others within reach. Another's
    # rewrite would move that label to the log's end, and let them expire.
    with _FORGETTING:
        send("labels", {"id": name, "label": "up"}, *careless)
        seat.wait_for(lambda: says("Would forget 20 labels", "--dry-run"), "the careless labels were learned")
        seat.wait_for(lambda: says("Forgot", *options), "they were forgotten")
    send("in", {"id": name, "text": "at last"})
    return True


FAULTS = {
    "kill at random": kill,
    **{f"kill {step}": partial(kill_at, step) for step in (*COMMIT_STEPS, "in-snapshot")},
    "freeze at random": partial(freeze_at, None),
    **{
        f"freeze {step}": partial(freeze_at, step)
        for step in ("before-begin", "before-offsets", "after-offsets")
    },
    "drop a commit's reply": partial(drop_reply, False),
    "drop a commit's reply and every retry's": partial(drop_reply, True),
    "kill the broker": kill_broker,
    "delete a state folder": delete_state,
    "damage the newest checkpoint": partial(damage_state, 1),
    "damage every checkpoint": partial(damage_state, None),
    "abort upstream": abort_upstream,
    "forget": partial(forget, ()),
    "forget and erase": partial(forget, ("--erase",)),
}

# These need several brokers. Each internal topic has one partition, so its leader is the coordinator.
FAILOVERS = {
    "kill the input's leader": partial(kill_leader, "{group}.in"),
    "kill the output's leader": partial(kill_leader, "{group}.out"),
    "kill the lessons' leader": partial(kill_leader, "{group}.lessons"),
    "kill the group coordinator": partial(kill_leader, "__consumer_offsets"),
    "kill the transaction coordinator": partial(kill_leader, "__transaction_state"),
}
