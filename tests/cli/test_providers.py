import json

import numpy as np
import pytest

import ortc
from ortc.cli import provider_checks
from ortc.cli.main import parser
from ortc.model.graph import Graph
from ortc.model.nodes import make_node
from ortc.style.demo import demo_model
from ortc.types import ElementType

from support import command, missing

NO_SOFTWARE_GPU = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "0"}  # on which the set takes 20 s


def test_every_usable_provider_is_checked():
    done = command("ortc", "providers", "--check", "--json", env=NO_SOFTWARE_GPU)
    report = json.loads(done.stdout)
    usable = [entry["name"] for entry in report["providers"] if entry["usable"]]
    statuses = {(row["provider"], row["check"]): row["status"] for row in report["checks"]}
    assert list(statuses) == [(name, check) for name in usable for check in provider_checks.CHECKS]
    assert statuses["cpu", "demo picture"] == statuses["cpu", "bound run"] == "passed"
    if "fastconv" in usable:  # it passes only where its own kernels ran
        assert statuses["fastconv", "all five in a row"] == "passed"
        assert statuses["fastconv", "demo picture"] == "passed"


@pytest.mark.parametrize("fault", [lambda y: y * 1.1, lambda y: y * np.nan, lambda y: y[:, 1:]])
def test_another_result_fails_the_command(monkeypatch, capsys, fault):
    right = provider_checks._reference
    monkeypatch.setattr(provider_checks, "_reference", lambda *job: fault(right(*job)))
    monkeypatch.setattr("ortc.runtime.probe.check_providers", lambda: {"cpu": None})
    monkeypatch.delitem(provider_checks.CHECKS, "bound run")  # whose output would not bind
    args = parser().parse_args(["providers", "--check"])
    assert args.run(args) == 1
    shown = capsys.readouterr().out
    assert ("passed" in shown, shown.count("failed")) == (False, 7)
    assert "Python 3." in shown


@pytest.mark.parametrize("check", ["copy 4 MB there and back", "bound run"])
def test_device_memory_is_checked(check):
    if reason := ortc.check_providers()["webgpu"]:
        missing(reason)
    assert provider_checks.CHECKS[check]("webgpu").status == "passed"


def test_the_demo_bears_the_precision_of_a_gpu():
    """CUDA's default, TF32, rounds a convolution's inputs to as many digits as float16 has."""
    graph = Graph.load(demo_model())
    for node in graph.nodes("Conv"):
        halves = [graph.op("Cast", name, to=ElementType.FLOAT16) for name in node.input]
        rounded = [graph.op("Cast", name, to=ElementType.FLOAT32) for name in halves]
        graph.replace([node], [make_node("Conv", rounded, list(node.output))])
    greys = np.float32(np.arange(200, 256, 4).repeat(14)) * np.ones((1, 3, 4, 1), "f")
    exact, coarse = (
        ortc.Session(source, optimization="none").run({"picture": greys})["painting"]
        for source in (demo_model(), graph.serialize())
    )
    assert 0 < abs(exact - coarse).mean() < 0.02 * 255
