"""What each kind of machine gets from an install, and what its user is told."""

import platform
import runpy
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import setuptools
from packaging.requirements import Requirement

import textblend
from textblend.extras import require_extra
from textblend.filtering.runner.cluster import connected

ROOT = Path(__file__).parent.parent
TESTS = Path(__file__).parent
WITHOUT_THE_CORE = """
import sys
sys.modules["textblend.runtime._core"] = None
from textblend.cli import main
main()
"""


def requirements(extra, **machine):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = map(Requirement, project["optional-dependencies"][extra])
    return {r.name: r for r in listed if not r.marker or r.marker.evaluate(machine)}


def test_the_train_extra_reads_sentencepiece_models():
    assert {"sentencepiece", "protobuf"} <= requirements("train").keys()


@pytest.mark.parametrize(
    ("system", "processor", "has_torch"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_the_train_extra_asks_for_torch_only_where_it_is_built(system, processor, has_torch):
    found = requirements("train", sys_platform=system, platform_machine=processor)
    assert ("torch" in found) == has_torch


def test_an_intel_mac_is_not_sent_to_install_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(textblend.TextBlendError, match="Intel Macs"):
        require_extra("train", "Training")
    with pytest.raises(textblend.TextBlendError, match="Intel Macs"):
        textblend.load(TESTS / "inference/format1-bilstm.tblend")


def test_ray_is_no_newer_than_the_tested_one():
    [line] = [x for x in (ROOT / "constraints.txt").read_text().split() if x.startswith("ray==")]
    major, minor, _ = map(int, line.removeprefix("ray==").split("."))
    allowed = requirements("ray")["ray"].specifier
    assert f"{major}.{minor}.0" in allowed
    assert f"{major}.{minor + 1}.0" not in allowed


def test_a_ray_that_cannot_be_kept_off_the_network_is_not_started(monkeypatch):
    monkeypatch.setattr("ray.init", lambda **options: pytest.fail("Ray was started"))
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(textblend.TextBlendError, match=r"Ray 2.*\[ray\]"), connected(None):
        pass


@pytest.mark.parametrize("is_free_threaded", [False, True])
def test_every_python_builds_the_core(is_free_threaded, monkeypatch):
    given = {}
    monkeypatch.chdir(ROOT)
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", int(is_free_threaded))
    monkeypatch.setattr(setuptools, "setup", lambda **arguments: given.update(arguments))
    runpy.run_path("setup.py")
    [core] = given["ext_modules"]
    assert core.py_limited_api != is_free_threaded


def test_a_wheel_passes_its_test_only_with_the_core(monkeypatch, capsys):
    check = runpy.run_path(ROOT / "scripts" / "check_wheel.py")["main"]
    check()
    assert "baseline" in capsys.readouterr().out
    monkeypatch.setattr("textblend.runtime.kernels._NATIVE_KERNELS", ())
    with pytest.raises(SystemExit, match="without its C core"):
        check()


@pytest.mark.parametrize(("kernel", "n_notices"), [("", 1), ("numpy", 0)])
def test_falling_back_to_numpy_is_never_silent(kernel, n_notices, monkeypatch):
    monkeypatch.setenv("TEXTBLEND_KERNEL", kernel)
    arguments = ["predict", TESTS / "runtime/format1.tblend", "--text", "refund"]
    command = [sys.executable, "-c", WITHOUT_THE_CORE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout
    assert done.stderr.count("predicts with NumPy") == n_notices
