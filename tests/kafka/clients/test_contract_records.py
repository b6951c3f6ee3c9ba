"""The contract of readers, plain producers and the admin, on each client and on the one in memory."""

import random
import time

import pytest

from perceptide.clients.connect import connect
from perceptide.clients.connection import CLIENTS, Connection
from perceptide.clients.interface import Interrupted, OffsetGone, Outgoing, Rejected, Span
from perceptide.errors import PerceptideError
from tests.kafka.clients.topics import new_topic, of, put, read_batches, read_values, unique, until


@pytest.fixture(params=[*CLIENTS, "memory"])
def client(request):
    return request.param


def test_every_column_comes_back_as_sent(clients):
    topic, now = new_topic(clients), int(time.time() * 1000)
    values, keys = [b"a", None, b"", b"\xff\x00"], [b"k", b"gone", None, b""]
    stamps = [now - 3, now - 9, now, now - 1]
    headers = [None, [("trace", b"1"), ("trace", b"2")], None, [("é", b"")]]
    put(clients, topic, values, keys=keys, timestamps=stamps, headers=headers)
    [batch] = read_batches(clients, topic)
    assert (batch.topic, batch.partition, list(batch.offsets)) == (topic, 0, [0, 1, 2, 3])
    assert (batch.values, batch.keys, batch.timestamps, batch.headers) == (values, keys, stamps, headers)


def test_records_without_headers_or_timestamps_get_none_and_now(clients):
    topic = new_topic(clients)
    put(clients, topic, [b"a", b"b"], timestamps=[-1, 0])
    [batch] = read_batches(clients, topic)
    assert batch.headers is None
    assert batch.timestamps == pytest.approx([time.time() * 1000] * 2, abs=60_000)


@pytest.mark.parametrize("client", CLIENTS)
def test_header_with_a_null_value_comes_with_an_empty_one(clients, brokers):
    topic = new_topic(clients)
    put(connect(Connection(brokers, "librdkafka")), topic, [b"a"], headers=[[("trace", None)]])
    assert read_batches(clients, topic)[0].headers == [[("trace", b"")]]


def test_both_clients_place_keys_alike_and_spell_a_topic_id_alike(brokers):
    both = [connect(Connection(brokers, client)) for client in CLIENTS]
    topic = new_topic(both[0], partitions=5)
    keys = [b"", *(str(number).encode() * (number % 4 + 1) for number in range(200))]
    for clients in both:
        put(clients, topic, keys, keys=keys)
    placed = {(key, batch.partition) for batch in read_batches(both[1], topic) for key in batch.keys}
    assert len(placed) == len(set(keys))
    assert {partition for _, partition in placed} == set(range(5))
    first, second = (clients.admin() for clients in both)
    assert first.topic(topic) == second.topic(topic)
    assert len(first.topic(topic).id) == 32
    first.close(), second.close()


def test_polls_keep_to_the_limit_and_to_each_partitions_order(clients, using):
    topic, values = new_topic(clients, partitions=3), [b"%d" % number for number in range(500)]
    for partition in range(3):
        put(clients, topic, values, partition=partition)
    reader = using(clients.reader(topic, "tests"))
    reader.start(of(topic, {0: 0, 2: 100}))
    read = {0: [], 2: []}

    def step():
        batches = reader.poll(0, 64)
        assert sum(len(batch.values) for batch in batches) <= 64
        assert len({batch.partition for batch in batches}) == len(batches)
        for batch in batches:
            read[batch.partition] += batch.values
        assert reader.positions() == of(topic, {0: len(read[0]), 2: 100 + len(read[2])})
        return reader.positions() == of(topic, {0: 500, 2: 500})

    until(step)
    assert read == {0: values, 2: values[100:]}
    assert reader.lag() == 0


def test_reader_started_again_forgets_where_it_was(clients, using):
    topic = new_topic(clients)
    put(clients, topic, [b"x"] * 100)
    reader = using(clients.reader(topic, "tests"))
    for offset in (90, 10, 50, 0):
        reader.start(of(topic, {0: offset}))
        [batch] = until(lambda: reader.poll(0.05, 3))
        assert batch.offsets[0] == offset
        assert reader.positions() == of(topic, {0: batch.offsets[-1] + 1})
        assert reader.lag() == 99 - batch.offsets[-1]


@pytest.fixture(params=[2, 11])
def misplaced(clients, using, request):
    """A topic that has the offsets 5 to 9, and a reader that was started before or beyond them."""
    topic = new_topic(clients)
    put(clients, topic, [b"x"] * 10)
    admin, reader = using(clients.admin()), using(clients.reader(topic, "tests"))
    admin.delete_records(topic, 0, 5)
    assert admin.span(topic, 0) == Span(5, 10, 10)
    reader.start(of(topic, {0: request.param}))
    return topic, reader


def test_offset_outside_the_partition_is_never_silently_reset(misplaced):
    topic, reader = misplaced
    with pytest.raises(OffsetGone, match=topic):
        until(lambda: reader.poll(0.05, 10))


def test_a_reader_that_starts_again_hears_nothing_of_an_offset_that_was_gone(misplaced):
    topic, reader = misplaced
    time.sleep(1)  # For a client that reads ahead to meet the error.
    reader.start(of(topic, {0: 6}))
    (batch,) = until(lambda: reader.poll(0.05, 10))
    assert batch.offsets[0] == 6


def test_a_trim_ahead_of_a_reader_is_reported_and_skips_no_record(clients, using):
    topic = new_topic(clients)
    put(clients, topic, [random.Random(seed).randbytes(500_000) for seed in range(40)])
    admin, reader, offsets = using(clients.admin()), using(clients.reader(topic, "tests")), []
    reader.start(of(topic, {0: 0}))

    def read():
        offsets.extend(offset for batch in reader.poll(0.05, 3) for offset in batch.offsets)

    until(lambda: read() or offsets)
    admin.delete_records(topic, 0, 39)
    with pytest.raises(OffsetGone, match=topic):
        until(read)
    assert offsets == list(range(len(offsets)))


def test_record_of_any_size_that_the_topic_allows_passes(clients):
    topic = new_topic(clients, config={"max.message.bytes": str(8 << 20)})
    values = [b"small", random.Random(1).randbytes(7 << 20), b"after"]
    put(clients, topic, values)
    assert read_values(clients, topic) == values


def test_record_over_the_topics_limit_is_rejected(clients):
    topic = new_topic(clients)
    with pytest.raises(Rejected, match=rf"{topic}.*max\.message\.bytes"):
        put(clients, topic, [random.Random(1).randbytes(2 << 20)])


def test_topic_is_created_once_with_its_settings(clients, using):
    admin, name = using(clients.admin()), unique("topic")
    assert admin.topic(name) is None
    assert admin.create_topic(name, 2, {}, dry=True) and admin.topic(name) is None
    assert admin.create_topic(name, 3, {"retention.ms": "-1"})
    assert not admin.create_topic(name, 1, {})
    assert admin.topic(name).partitions == 3
    config = admin.config(name)
    assert config["retention.ms"] == "-1"
    assert int(config["max.message.bytes"]) > 1_000_000


def test_topic_name_that_kafka_forbids_is_the_users_to_mend(clients, using):
    with pytest.raises(PerceptideError, match="a topic's name"):
        using(clients.admin()).create_topic("no spaces", 1, {})


def test_offsets_of_a_missing_topic_are_an_interruption(clients, using):
    with pytest.raises(Interrupted):
        using(clients.admin()).span(unique("topic"), 0)


def test_offset_is_found_by_time(clients, using):
    topic, now = new_topic(clients), int(time.time() * 1000)
    producer = using(clients.producer())
    producer.send(Outgoing(topic, [b"a", b"b"], timestamps=[now - 5000, now]))
    producer.flush()
    admin = using(clients.admin())
    assert [admin.offset_at(topic, 0, time) for time in (-5, now - 4000, now + 1)] == [0, 1, None]
