"""`forget`, `export`, rollbacks and erasure: all are one replay of the lessons log."""

import io
import threading
import time
from datetime import UTC, datetime
from itertools import count

import orjson
import pytest

from perceptide.clients.interface import Outgoing
from perceptide.log.exporting import export
from perceptide.log.replay import Replay
from perceptide.log.topic import Writer, existing_log
from tests.kafka.groups import posts
from tests.processes import wait_until

SECRET = {"id": "secret", "text": "call Zebulon, Zebulon!", "label": "bad"}


def by(labeller, events):
    return [event | {"labeller": labeller} for event in events]


def exported(group):
    return list(map(orjson.loads, group.export().splitlines()))


def piped(perceptide, folder, lines, *options):
    perceptide("pipe", "--memory=16MB", "--state", folder, *options, input=lines)
    return orjson.loads(perceptide("inspect", "--json", "--state", folder).stdout)["fingerprint"]


def now():
    time.sleep(0.01)
    return datetime.now(UTC).isoformat()


def has_secret(group, *folders):
    stored = [value for batch in group.read(group.lessons, committed=False) for value in batch.values]
    for path in (path for name in folders for path in (group.folder / name).iterdir()):
        try:
            stored.append(path.read_bytes())
        except FileNotFoundError:
            return True
    return any(b"zebul" in value.lower() for value in stored)


def test_the_model_is_that_of_the_remaining_labels_and_a_replaced_one_is_current_again(
    group, perceptide, tmp_path
):
    good, own = posts(0, 300), {"text": "no id", "attributes": {"vip": 0.1}, "label": "good"}
    wrong = [{"id": post["id"], "label": "wrong"} for post in good[:50]]
    group.send(good + by("careless", [*wrong, {"id": "60", "label": None}]) + good[100:110])
    group.send_raw(Outgoing(group.input, [orjson.dumps(own)]))
    group.command(
        "run", *group.arguments()[3:6], "--keep-lessons=forever", "--until-idle=0.2", "--memory=16MB"
    )
    assert group.model().label_counts["wrong"] == 50
    assert "Would forget 51 labels" in group.forget("--labeller=careless", "--dry-run").stdout
    assert "Forgot 0 labels" in group.forget("--labeller=careless", "--id=299").stdout
    assert "Forgot 51 labels" in group.forget("--labeller=careless").stdout

    (tmp_path / "ids.csv").write_text("Labels to drop\n\nNote;ID\nx;7\ny;105\nz;unknown\n")
    said = group.forget("--ids", tmp_path / "ids.csv", "--id=8").stdout
    assert "Forgot 4 labels" in said
    assert "1 of the 4 ids" in said
    assert exported(group) == [*(post for post in good if post["id"] not in ("7", "8", "105")), own]
    expected = piped(perceptide, tmp_path / "piped", group.export())
    for _ in "the checkpoint", "the log alone":
        group.run()
        assert group.model().fingerprint() == expected
        group.forget_checkpoints()

    group.send(good[7:8])
    group.run()
    assert group.model().learned == 299


def test_no_worker_stops_and_no_label_that_comes_meanwhile_is_lost(new_group, perceptide, tmp_path):
    def keep_sending():
        for start in count(200, 5):
            if done.wait(0.02):
                return sent.append(start)
            group.send(posts(start, start + 5))

    group, done, sent = new_group(partitions=2), threading.Event(), []
    group.send(posts(0, 100) + by("spam", posts(100, 200)) + by("spam", [{"id": "9000", "label": "good"}]))
    group.send([{"id": "9001", "label": posts(9001, 9002)[0]["label"]}])
    stops = [group.start(name) for name in "ab"]
    wait_until(lambda: group.learned("a") == group.learned("b") == 200)
    (sender := threading.Thread(target=keep_sending)).start()
    group.forget("--labeller=spam")
    group.forget("--id=0")
    done.set()
    sender.join()
    group.send(posts(9000, 9002, labelled=False))
    kept = posts(1, 100) + posts(200, sent[0]) + posts(9001, 9002)
    wait_until(lambda: group.learned("a") == group.learned("b") == len(kept))
    for stop in stops:
        stop()
    assert sorted(exported(group), key=lambda event: int(event["id"])) == kept
    expected = piped(perceptide, tmp_path / "piped", group.export())
    assert [group.model(name).fingerprint() for name in "ab"] == [expected] * 2


def test_a_rollback_reaches_any_moment_forward_too_and_revives_nothing_forgotten(group):
    moments, prints = [], []
    for start in 0, 100, 200:
        group.send(posts(start, start + 100))
        group.run()
        moments.append(now())
        prints.append(group.model().fingerprint())
    for step in 0, 2, 1:
        group.command("publish", "--at", moments[step])
        group.run()
        assert group.model().fingerprint() == prints[step]

    group.send(posts(200, 300))
    group.run()
    assert group.model().learned == 300
    group.forget("--id=5")
    group.forget("--since", moments[0], "--until", moments[1])
    group.command("publish", "--at", moments[1])
    assert exported(group) == posts(0, 5) + posts(6, 100)


def test_renames_drops_and_settings_outlast_a_forget(group):
    group.send([*posts(0, 60), {"id": "x", "text": "stray", "label": "typo"}])
    group.run()
    group.command("publish", "--rename=good=bad", "--rename=bad=good", "--drop=typo", "--memory=8MB")
    group.send(posts(60, 70))
    group.run()
    group.forget("--id=0")
    group.run()
    swapped = [post | {"label": "good" if post["label"] == "bad" else "bad"} for post in posts(1, 60)]
    assert exported(group) == swapped + posts(60, 70)
    assert (group.model().learned, group.model().settings.memory) == (69, 8 << 20)


def test_of_two_forgets_at_once_neither_undoes_the_other(group, monkeypatch):
    def finish_late(*arguments):
        monkeypatch.undo()
        group.forget("--id=1")
        Writer.finish(*arguments)

    group.send(posts(0, 10))
    group.run()
    monkeypatch.setattr(Writer, "finish", finish_late)
    assert group.forget_here(ids=["2"]).learned == 8
    group.run()
    assert (group.model().learned, exported(group)) == (8, posts(0, 1) + posts(3, 10))


def test_labels_expire_after_a_forget_too_and_one_older_than_the_log_is_an_error(group):
    group.send(posts(0, 20))
    group.run()
    before = now()
    group.forget("--id=0")
    stop = group.start(keep_lessons=6)
    wait_until(lambda: not group.export())
    stop()
    group.send(posts(20, 30))
    group.run()
    result = group.forget("--id=1", "--id=21", status=1)
    assert "Forgot 1 label." in result.stdout
    assert "1 of the chosen labels is older than the lessons log" in result.stderr
    assert "may be older" in group.forget("--labeller=anyone", status=1).stderr
    assert "Forgot 0 labels" in group.forget("--id=unknown").stdout
    assert "older than the lessons log" in group.command("publish", "--at", before, status=1).stderr
    group.run()
    assert group.model().learned == 28


@pytest.mark.parametrize("how", ["forget", "notice"])
def test_an_erased_text_leaves_the_log_and_every_folder_and_no_label_finds_it(new_group, how):
    group = new_group(partitions=2)
    # Twice, so that its words are spelled.
    group.send([*posts(0, 50), SECRET, SECRET | {"text": SECRET["text"] + "!"}], 1)
    stops = [group.start(name, keep_lessons=3600 if how == "forget" else 42) for name in "ab"]
    wait_until(lambda: group.learned("a") == group.learned("b") == 52)
    assert b"zebulon" in group.state("b").checkpoints()[0].path.read_bytes()
    if how == "forget":
        assert "disks follow" in group.forget("--id=secret", "--erase").stdout
    else:
        group.send_raw(Outgoing(group.input, [b'{"delete": {"status": {"id_str": "secret"}}}'], partition=0))
    wait_until(lambda: group.learned("a") == group.learned("b") == 50 and not has_secret(group, "a", "b"))
    group.send([{"id": "secret", "label": "good"}], 1)
    wait_until(lambda: group.read(group.dead))
    for stop in stops:
        stop()
    group.send(posts(50, 51), 1)  # The earlier labels may have left the log by now.
    group.run()
    group.forget("--id=50")
    group.forget_checkpoints()
    group.send([{"id": "secret", "label": "good"}], 1)
    group.run()
    assert (group.model().learned, sum(map(len, group.read(group.dead)))) == (50, 2)
    assert not has_secret(group, "a", "b")


@pytest.mark.parametrize("notice", [True, False], ids=["notice, turned off", "tombstone"])
def test_other_deletes_untrain_nothing(group, notice):
    group.send([SECRET])
    value = b'{"delete": {"status": {"id_str": "secret"}}}' if notice else None
    group.send_raw(Outgoing(group.input, [value], [b"secret"]))
    group.run(keep_lessons=0.007, erase_deleted=not notice, until_idle=1)
    assert group.model().learned == 1


def test_an_export_that_a_trim_overtakes_starts_again_and_repeats_nothing(group, monkeypatch):
    def overtaken(replay, stretches):
        monkeypatch.undo()
        yield from replay.current(stretches)
        group.forget("--id=0")
        yield from replay.current(stretches)

    group.send(posts(0, 5))
    group.run()
    monkeypatch.setattr(Replay, "current", overtaken)
    with existing_log(group.clients, group.name) as lessons:
        export(lessons, output := io.BytesIO())
    assert [orjson.loads(line)["id"] for line in output.getvalue().splitlines()] == list("1234")


def test_wrong_calls_and_an_unknown_group_get_a_remedy(group):
    assert "Choose the labels" in group.forget(status=2).stderr
    assert "Check --group" in group.forget("--id=1", status=1).stderr
    assert "Check --group" in group.command("export", status=1).stderr
    assert group.admin.topic(group.lessons) is None


def test_labels_without_ids_are_erased_even_after_they_were_rolled_back(group):
    group.send(posts(0, 20))
    group.run()
    moment = now()
    group.send_raw_events(by("eve", [{"text": SECRET["text"], "label": "bad"}]))
    group.run()
    group.command("publish", "--at", moment)
    group.forget("--labeller=eve", "--erase")
    assert not has_secret(group)
    assert exported(group) == posts(0, 20)


def test_an_export_leaves_out_a_deleted_post_that_is_not_yet_erased(group):
    group.send([*posts(0, 5), SECRET])
    group.send_raw_events([{"delete": {"status": {"id_str": "secret"}}}])
    group.run()
    assert (group.model().learned, exported(group)) == (6, posts(0, 5))
