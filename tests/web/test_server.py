import base64
import socket
import threading
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families

from perceptide.errors import PerceptideError
from perceptide.settings import MAX_CONTENT_BYTES, MAX_RECORD_BYTES
from perceptide.web.routes import PUBLIC_PATHS
from perceptide.web.server import MAX_CONNECTIONS, serve
from tests.conftest import ROOT
from tests.web.serving import call

PRIVATE_PATHS = ("/", "/static/chart.js", "/dashboard/state", "/dashboard/features")
POSTS = [{"text": "love it", "label": "good"}, {"text": "hate it", "label": "bad"}] * 20
TOKEN = "a token: für tests"


def metric_families(url):
    return list(text_string_to_metric_families(call(url, "/metrics").body.decode()))


def samples(url):
    families = metric_families(url)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_readiness_waits_for_recovery_and_health_fails_while_the_loop_is_stuck(rig, url):
    def statuses():
        return call(url, "/healthz").status, call(url, "/readyz").status

    rig.time += 600
    assert statuses() == (200, 503)
    rig.monitor.ready = True
    rig.wait()
    assert statuses() == (200, 200)
    rig.time += 61
    assert statuses() == (503, 503)
    rig.wait()
    assert statuses() == (200, 200)


def test_metrics_count_what_was_committed(rig, url):
    rig.start_engine(labels=("good", "bad"))
    rig.monitor.checkpointed()
    rig.feed([*POSTS, {"id": "a", "text": "love"}, {"id": "a", "label": "good"}, b"{broken"])
    rig.monitor.lag = {"input": 7, "lessons": 2}

    seen = samples(url)
    assert seen["perceptide_events_total",] == 43
    assert seen["perceptide_predictions_total",] == seen["perceptide_model_learned",] == 41
    assert seen["perceptide_late_labels_total",] == 1
    assert seen["perceptide_dead_letters_total", "bad_json"] == 1
    assert (seen["perceptide_lag_records", "input"], seen["perceptide_lag_records", "lessons"]) == (7, 2)
    assert seen["perceptide_checkpoint_age_seconds",] == pytest.approx(1)
    assert seen["perceptide_accuracy", "blend"] > 0.8
    assert seen["perceptide_label_predictions_total", "bad"] > 15


def test_labels_that_come_from_events_never_reach_the_metrics(rig, url):
    rig.start_engine()
    rig.feed([{"text": "private words", "label": "private label"}] * 3)
    assert b"private" not in call(url, "/metrics").body


def test_every_metric_is_in_the_manual(rig, url):
    rig.start_engine()
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = [family.name for family in metric_families(url) if family.name.startswith("perceptide_")]
    assert len(names) > 15
    assert [name for name in names if name not in manual and not name.endswith("_created")] == []


def test_predict_answers_and_explains_without_changing_the_model(rig, url):
    assert call(url, "/predict", {"text": "love"}).status == 503
    rig.start_engine()
    assert orjson.loads(call(url, "/predict?explain=true", {"text": ""}).body)["label"] is None
    rig.feed(POSTS)
    before = rig.engine.model.fingerprint()

    plain = orjson.loads(call(url, "/predict", {"text": "love it", "label": "bad"}).body)
    explained = orjson.loads(call(url, "/predict?explain=true", {"text": "love it"}).body)
    assert plain["label"] == "good"
    assert dict(explained.pop("explanation"))["love"] > 0
    assert [piece for piece, _ in explained.pop("words")] == ["love", " ", "it"]
    assert explained == plain
    assert orjson.loads(call(url, "/predict?explain=False", {"text": "love it"}).body) == plain
    assert call(url, "/predict?explain=maybe", {"text": "love it"}).status == 400
    assert rig.engine.model.fingerprint() == before


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"{broken", 400),
        (b"[]", 400),
        (b'{"text": 5}', 400),
        (b'{"text": "\xff"}', 400),
        (b'{"id": "1", "label": "good"}', 400),
        (b'{"attributes": {"a": 1}}', 400),
        pytest.param(b"[" * 100_000, 400, id="deep"),
        pytest.param({"text": "a" * (MAX_CONTENT_BYTES + 1)}, 413, id="long"),
    ],
)
def test_a_bad_request_to_predict_is_told_why(rig, url, body, status):
    rig.start_engine()
    reply = call(url, "/predict", body)
    assert reply.status == status
    assert orjson.loads(reply.body)["error"]


def test_a_body_over_the_limit_is_refused_before_it_is_sent(url):
    assert call(url, "/predict", b"", Content_Length=str(MAX_RECORD_BYTES + 1)).status == 413


def test_a_flood_of_long_texts_is_told_to_wait(rig, url):
    rig.start_engine()
    replies = [call(url, "/predict", {"text": "a" * 120_000}) for _ in range(20)]
    assert replies[0].status == 200
    assert {reply.headers["Retry-After"] for reply in replies if reply.status == 429} == {"1"}


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:80", 200), ("[::1]:80", 200), ("127.0.0.1", 200), ("localhost.example", 403), ("[", 400)],
)
def test_on_loopback_only_this_machines_names_are_served(url, host, status):
    assert {call(url, path, Host=host).status for path in (*PRIVATE_PATHS, "/metrics")} == {status}


def test_beyond_loopback_without_a_token_only_metrics_and_health_are_served(rig):
    rig.monitor.ready = True
    with serve(rig.monitor, "0.0.0.0", 0, None) as url:
        assert {call(url, path, Host="worker-1").status for path in PUBLIC_PATHS} == {200}
        assert {call(url, path, Host="localhost").status for path in PRIVATE_PATHS} == {403}
        assert call(url, "/predict", {"text": "a"}, Authorization="Bearer ").status == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_a_token_guards_all_but_metrics_and_health(rig, host, capfd):
    def statuses(authorization):
        return {call(url, path, Authorization=authorization).status for path in PRIVATE_PATHS}

    with serve(rig.monitor, host, 0, TOKEN) as url:
        assert call(url, "/metrics").status == 200
        for wrong in (b"", b"Bearer", b"Bearer a token", b"Bearer \xff", b"Basic !", TOKEN.encode()):
            assert statuses(wrong) == {401}
        assert statuses(f"Bearer {TOKEN}".encode()) == {200}
        assert statuses(b"Basic " + base64.b64encode(f"anyone:{TOKEN}".encode())) == {200}
    assert TOKEN not in "".join(capfd.readouterr())


@pytest.mark.parametrize("path", ["/", "/metrics", "/dashboard/state", "/static/..", "/<b>missing"])
def test_every_reply_forbids_outside_content(url, path):
    headers = call(url, path).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_port_in_use_is_named(rig, url):
    port = urlsplit(url).port
    with (
        pytest.raises(PerceptideError, match=f"127.0.0.1:{port}"),
        serve(rig.monitor, "127.0.0.1", port, None),
    ):
        pass


def test_idle_connections_hold_up_neither_health_checks_nor_shutdown(rig):
    with serve(rig.monitor, "127.0.0.1", 0, None) as url:
        idle = [socket.create_connection(("127.0.0.1", urlsplit(url).port)) for _ in range(10)]
        assert call(url, "/healthz").status == 200
    assert "http" not in [thread.name for thread in threading.enumerate()]
    for connection in idle:
        with connection:
            assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "half",
    [
        b"",
        b"GET /healthz HTTP/1.1\r\nHost: local",
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
    ],
)
def test_half_sent_requests_give_way_to_health_checks(url, half):
    address = ("127.0.0.1", urlsplit(url).port)
    with ExitStack() as stack:
        stalled = []
        for _ in range(3 * MAX_CONNECTIONS):
            stalled.append(stack.enter_context(socket.create_connection(address, 20)))
            stalled[-1].sendall(half)
        check = stack.enter_context(socket.create_connection(address, 20))
        check.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
        assert check.recv(100).startswith(b"HTTP/1.0 200")
        # Room is made by closing the oldest, so open files stay bounded.
        with suppress(ConnectionResetError):
            assert stalled[0].recv(1) == b""
