"""The manual's examples are run, page by page, in a folder that holds the demo's `posts.jsonl`.

`sh` and `python` blocks run in order, against a new broker if they name port 9092. A `console` block cannot
run here, so only the names of its commands and options are checked. `json` and `toml` blocks are parsed.
"""

import contextlib
import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from perceptide.broker.child import Child
from perceptide.broker.server import Broker
from perceptide.cli.main import COMMANDS, load_command
from tests.processes import python_module

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LOCAL_BROKER = re.compile(r"(localhost|127\.0\.0\.1):9092")
# Between them these run most commands, each of which must also work with nothing imported beforehand.
UNFORKED = ("README.md", "security.md")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    """(language, text, place) of each fenced block."""
    return [
        (token.info, token.content, f"{page.name}:{token.map[0] + 1}")
        for token in MarkdownIt().parse(page.read_text())
        if token.type == "fence" and (not languages or token.info in languages)
    ]


def run_shell(script, place):
    with open(".output", "w+") as output:
        shell = Child(["bash", "-euo", "pipefail", "-c", script], stdout=output, stderr=output)
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.process.wait(300)
        shell.kill()
        output.seek(0)
        assert shell.process.returncode == 0, f"{place}\n{script}\n{output.read()[-3000:]}"


def run_python(code, place, names):
    if ">>>" not in code:
        exec(compile(code, place, "exec"), names)
        return
    test = doctest.DocTestParser().get_doctest(code, names, place, place, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, clear_globs=False).failed, place
    names.update(test.globs)


def folder_with_forking_command(folder):
    (folder / "perceptide").write_text(f'#!/bin/sh\nexec {shlex.join(python_module("perceptide"))} "$@"\n')
    (folder / "perceptide").chmod(0o755)
    return str(folder)


@pytest.mark.long(20)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, tmp_path_factory, monkeypatch):
    examples = blocks(page, "sh", "python")
    shutil.copy(ROOT / "worker/perceptide/demo/posts.jsonl", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.name not in UNFORKED:
        monkeypatch.setenv("PATH", folder_with_forking_command(tmp_path_factory.mktemp("bin")), os.pathsep)
    broker = Broker(tmp_path_factory.mktemp("broker"))
    names = {"__name__": "example"}
    with broker if any(LOCAL_BROKER.search(text) for _, text, _ in examples) else contextlib.nullcontext():
        for language, text, place in examples:
            text = LOCAL_BROKER.sub(broker.address, text)
            if language == "sh":
                run_shell(text, place)
            else:
                run_python(text, place, names)


@every_page
def test_commands_that_cannot_run_here_use_real_names(page):
    for _, text, place in blocks(page, "console"):
        for name, rest in re.findall(r"(?m)^\$ .*?perceptide ([a-z]+)([^|&;\n]*)", text.replace("\\\n", " ")):
            assert name in COMMANDS, place
            known = {
                flag for option in load_command(name).params for flag in option.opts + option.secondary_opts
            }
            flags = {word.partition("=")[0] for word in shlex.split(rest, comments=True) if word[:2] == "--"}
            assert flags <= known | {"--help"}, place


@every_page
def test_every_other_block_names_its_language_and_data_parses(page):
    for language, text, place in blocks(page):
        assert language in ("sh", "python", "console", "json", "toml", "text", "yaml", "mermaid"), place
        if language == "toml":
            tomllib.loads(text)
        while language == "json" and (text := text.strip()):
            text = text[json.JSONDecoder().raw_decode(text)[1] :]


def anchors(page):
    """Those of the page's headings, as GitHub makes them."""
    tokens = MarkdownIt().parse(page.read_text())
    titles = [title.content for token, title in pairwise(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    inline = [child for token in MarkdownIt().parse(page.read_text()) for child in token.children or ()]
    for target in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            path = page.parent / name if name else page
            assert path.exists(), target
            assert not anchor or anchor in anchors(path), target
