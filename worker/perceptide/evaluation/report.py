"""The figures as one HTML page that needs no other file. It draws with the dashboard's own code."""

import base64
import hashlib
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from perceptide.model.model import Model

PACKAGE = files("perceptide")


def render_report(figures: dict[str, Any], model: Model) -> str:
    shown = {**figures, "top_features": model.top_features(), "label_counts": model.label_counts}
    style = _read("web/static/page.css")
    script = _read("web/static/draw.js") + _read("evaluation/report.js")
    return Template(_read("evaluation/report.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no "<" in it, no text or label can end the element that holds it.
        figures=orjson.dumps(shown).decode().replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return PACKAGE.joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
