"""The HTTP paths, and who may use them. Only those of `--review` can change the model."""

import hmac
import ipaddress
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import orjson
from bottle import Bottle, HTTPError, HTTPResponse, parse_auth, request, response, static_file
from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from prometheus_client.exposition import choose_encoder

from perceptide.counts.history import SPANS
from perceptide.engine.answer import ask
from perceptide.events.batch import PREDICTED, Batch, Cause
from perceptide.events.decode import decode
from perceptide.events.values import Refusal, read_label, read_labeller
from perceptide.model.model import Model
from perceptide.review.desk import Desk, Refused
from perceptide.settings import InputSettings
from perceptide.web.dashboard import Dashboard
from perceptide.web.metrics import registry_for
from perceptide.web.monitor import STUCK_SECONDS, Monitor

STATIC = Path(__file__).with_name("static")
SWITCH_SECONDS = 5
PUBLIC_PATHS = ("/metrics", "/healthz", "/readyz")
PREDICT_RATE = RateLimitItemPerSecond(200)
"""The limit for all callers together, since each call slows the stream."""
BYTES_A_CALL = 2048
REVIEW_RATE = RateLimitItemPerSecond(100)
_TRUTH_VALUES = dict.fromkeys(["true", "1", "yes", "on", ""], True) | dict.fromkeys(
    ["false", "0", "no", "off"], False
)
SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    """Who may see what. The dashboard and /predict show users' text; metrics and health never do."""

    host: str
    """The name or address that the operator gave to listen on."""
    loopback: bool
    token: str | None = field(repr=False)

    def check(self, path: str, host_header: str, authorization: str) -> None:
        """Raise HTTPError unless the request may go on."""
        if self.loopback and not self.token:
            # A web page elsewhere can point its own name at this machine, but cannot change this header.
            if not self._names_this_machine(host_header):
                raise HTTPError(403, "Use localhost as the host name, or start the worker with a token.")
        elif path in PUBLIC_PATHS:
            return
        elif not self.token:
            raise HTTPError(403, "Beyond loopback, only metrics and health are served unless a token is set.")
        elif not hmac.compare_digest(_presented_token(authorization), self.token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="perceptide", charset="UTF-8"'}
            raise HTTPError(401, "Send the token as a bearer token, or as the password.", headers=challenge)

    def _names_this_machine(self, host_header: str) -> bool:
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in ("localhost", self.host.lower()) or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False


def _presented_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")  # WSGI holds a header's bytes as Latin-1.
    _user, password = parse_auth(authorization) or ("", "")
    return password.encode()


class Routes(Bottle):
    def __init__(self, monitor: Monitor, access: Access) -> None:
        super().__init__()
        self._monitor = monitor
        self._access = access
        self._dashboard = Dashboard(monitor)
        self._registry = registry_for(monitor)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

        self.add_hook("before_request", self._admit)
        self.add_hook("after_request", lambda: response.headers.update(SAFETY_HEADERS))
        self.get("/", callback=lambda: static_file("dashboard.html", STATIC))
        self.get("/static/<name>", callback=lambda name: static_file(name, STATIC))
        self.get("/dashboard/state", callback=self._state)
        self.get("/dashboard/features", callback=lambda: _json(self._dashboard.features()))
        self.get("/metrics", callback=self._metrics)
        self.get("/healthz", callback=self._health)
        self.get("/readyz", callback=self._readiness)
        self.post("/predict", callback=self._predict)
        self.get("/review/state", callback=lambda: _json(self._desk().state()))
        self.post("/review/<action:re:next|label|undo>", callback=self._review)

    def default_error_handler(self, error: HTTPError) -> bytes:
        return _json({"error": error.body})

    def _admit(self) -> None:
        sent = request.environ
        self._access.check(request.path, sent.get("HTTP_HOST", ""), sent.get("HTTP_AUTHORIZATION", ""))

    def _state(self) -> bytes:
        span = request.query.get("span", "5m")
        if span not in SPANS:
            raise HTTPError(400, f"The span must be one of {', '.join(SPANS)}.")
        return _json(self._dashboard.state(span, request.query.getunicode("label")))

    def _metrics(self) -> HTTPResponse:
        encode, content_type = choose_encoder(request.environ.get("HTTP_ACCEPT", ""))
        return HTTPResponse(encode(self._registry), content_type=content_type)

    def _health(self) -> bytes:
        if self._monitor.stuck:
            raise HTTPError(503, f"The worker's loop has not turned for over {STUCK_SECONDS} seconds.")
        return _json({"status": "ok"})

    def _readiness(self) -> bytes:
        if not self._monitor.ready:
            raise HTTPError(503, "The worker is recovering its model or its connection.")
        return self._health()

    def _model(self) -> Model:
        """The worker's model. While a published one is being read in, this waits a moment for it."""
        deadline = time.monotonic() + SWITCH_SECONDS
        while (model := self._monitor.model) and model.is_hollow and time.monotonic() < deadline:
            time.sleep(0.02)
        if model is None or model.is_hollow:
            raise HTTPError(503, "The worker is still recovering its model.", Retry_After="1")
        return model

    def _predict(self) -> bytes:
        model = self._model()
        body = request.body.read()
        if not self._limiter.hit(PREDICT_RATE, cost=min(1 + len(body) // BYTES_A_CALL, PREDICT_RATE.amount)):
            raise HTTPError(429, "Too many requests. For bulk work, use the input topic.", Retry_After="1")
        text, explain = _text_of(body), request.query.get("explain", "false").lower()
        if explain not in _TRUTH_VALUES:
            raise HTTPError(400, "explain must be true or false.")
        answer = ask(model, text)
        if _TRUTH_VALUES[explain]:
            explanation = model.explanation(text)
            answer |= {"explanation": explanation.strongest(10), "words": explanation.words}
        return _json(answer)

    def _desk(self) -> Desk:
        if not self._monitor.desk:
            raise HTTPError(404, "Labels are taken only by a running worker that was started with --review.")
        self._model()
        return self._monitor.desk

    def _review(self, action: str) -> bytes:
        desk = self._desk()
        _check_own_page()
        if not self._limiter.hit(REVIEW_RATE):
            raise HTTPError(429, "Too many requests. For bulk work, use the label topic.", Retry_After="1")
        if action == "next":
            return _json({"post": desk.next()})
        try:
            sent = msgspec.json.decode(request.body.read(), type=_Decision)
            labeller, label = read_labeller(sent.labeller) or "dashboard", read_label(sent.label)
            if action == "undo":
                desk.undo(sent.key, labeller)
            elif label is None:
                raise HTTPError(400, "The label is blank.")
            else:
                desk.label(sent.key, label, labeller)
        except msgspec.DecodeError as error:
            raise HTTPError(400, f"{error}.") from None
        except Refusal as refusal:
            raise HTTPError(400, refusal.reason.detail) from None
        except Refused as refusal:
            raise HTTPError(409, str(refusal)) from None
        return _json({})


class _Decision(msgspec.Struct):
    key: str
    label: str | list[str] | None = None
    labeller: str | None = None


def _check_own_page() -> None:
    """Refuse what another site has made a browser send.

    A browser sends JSON to another site only if that site allows it, and we never do. It also says where a
    request comes from, in a header that no page can set.
    """
    is_json = request.content_type.partition(";")[0].strip() == "application/json"
    site, origin = request.get_header("Sec-Fetch-Site"), request.get_header("Origin")
    is_own = (
        site == "same-origin"
        if site
        else not origin or origin.partition("://")[2] == request.get_header("Host")
    )
    if not (is_json and is_own):
        raise HTTPError(403, "Labels are taken only as application/json, and not from other sites' pages.")


def _text_of(body: bytes) -> str:
    """The text to predict. The body is read as an event, so that it meets the same checks as one."""
    batch = decode(Batch([body], [0]), InputSettings(text_field="text"))
    if reason := batch.dead.get(0):
        raise HTTPError(413 if reason.cause is Cause.TOO_LARGE else 400, reason.detail)
    if batch.status[0] not in PREDICTED or batch.examples.attributes:
        raise HTTPError(400, 'Send a JSON object with a text and no attributes: {"text": "..."}.')
    return batch.examples.texts[0]


def _json(value: Any) -> bytes:
    response.content_type = "application/json"
    return orjson.dumps(value)
