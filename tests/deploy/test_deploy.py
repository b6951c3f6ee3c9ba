"""The files in deploy/ name only what the worker and its image have."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from perceptide.cli.main import load_command
from perceptide.settings import MEGABYTE
from perceptide.web.server import serve
from tests.web.serving import Rig, call

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
OBJECTS = {one["kind"]: one for one in yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())}
WORKERS = OBJECTS["StatefulSet"]["spec"]
POD = WORKERS["template"]["spec"]
[CONTAINER] = POD["containers"]
DASHBOARD = json.loads((ROOT / "deploy/grafana.json").read_text())
[ALERTS] = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
QUERIES = [
    *(rule["expr"] for rule in ALERTS["rules"]),
    *(target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]),
    *(annotation["expr"] for annotation in DASHBOARD["annotations"]["list"]),
    *(variable["query"] for variable in DASHBOARD["templating"]["list"]),
]


@pytest.fixture
def options(monkeypatch):
    """The options of `run`, as it reads them from the image's and the manifest's variables."""
    variables = (
        dict(re.findall(r"(PERCEPTIDE_(?!CACHE_DIR)\w+)=(\S+)", DOCKERFILE)) | OBJECTS["ConfigMap"]["data"]
    )
    variables |= {one["name"]: "secret" for one in CONTAINER["env"] if "valueFrom" in one}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    name, *arguments = CONTAINER["args"]
    command = load_command(name)
    assert variables.keys() <= {option.envvar for option in command.params}
    return command.make_context(name, arguments).params


@pytest.fixture(scope="module")
def url():
    rig = Rig()
    rig.start_engine(labels=("good", "bad"))
    rig.feed([{"text": "fine", "label": "good"}] * 3)
    with serve(rig.monitor, "127.0.0.1", 0, "token") as url:
        yield url


def in_bytes(quantity):
    return int(quantity[:-2]) * {"Mi": MEGABYTE, "Gi": 1024 * MEGABYTE}[quantity[-2:]]


def test_the_pod_fits_the_image(options):
    assert f"USER {POD['securityContext']['runAsUser']}\n" in DOCKERFILE
    assert [port["containerPort"] for port in CONTAINER["ports"]] == [options["http"][1]]
    [claim] = WORKERS["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": str(options["state"])} in CONTAINER[
        "volumeMounts"
    ]


def test_memory_and_disk_have_room_for_the_options(options):
    memory = {kind: in_bytes(amounts["memory"]) for kind, amounts in CONTAINER["resources"].items()}
    assert memory["requests"] >= options["memory"] + 400 * MEGABYTE
    assert memory["limits"] >= memory["requests"] + options["memory"]
    volume = in_bytes(WORKERS["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"])
    assert volume >= options["disk_budget"] + 2 * options["memory"]


def test_the_probes_are_answered_without_the_token(url):
    paths = [CONTAINER[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
    assert [call(url, path).status for path in paths] == [200, 200, 200]


def test_the_manual_creates_every_secret_that_the_pod_needs():
    keys = {one["valueFrom"]["secretKeyRef"]["key"] for one in CONTAINER["env"] if "valueFrom" in one}
    assert keys == set(re.findall(r"--from-\w+[= ]([\w-]+)=", (ROOT / "docs/operating.md").read_text()))


def test_every_metric_and_label_in_a_query_is_served(url):
    families = text_string_to_metric_families(call(url, "/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples]
    for query in QUERIES:
        named = re.findall(r"\b((?:perceptide|process)_\w+)(\{.*?\})?", query)
        for name, selector in named:
            wanted = dict(re.findall(r'(\w+)="([^$"]+)"', selector)).items()
            assert any(one.name == name and wanted <= one.labels.items() for one in samples), query
        labels = {label for one in samples if one.name in dict(named) for label in one.labels}
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
        assert set(grouped) <= labels | {"job"}, query


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_the_alerts_fire_when_they_should():
    cases = Path(__file__).with_name("alert_cases.yaml")
    result = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
