"""How the command meets its system: arguments, signals, permissions and temporary files."""

import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer.core
from running import COMMAND, PIPES, posix_only, run, save_model

from textblend.cli import main


@pytest.mark.parametrize("command", ["", "lm", "info", "lm import"])
def test_the_help_option_is_not_shown_with_a_value(command):
    assert "<bool>" not in run(*command.split(), "--help").stdout


def test_windows_takes_a_text_as_it_is_typed(monkeypatch, capsys):
    texts = ["*", "~", "$PATH %PATH%"]
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    flags = [part for text in texts for part in ("--text", text)]
    monkeypatch.setattr(sys, "argv", ["textblend", "predict", "m.tblend", "--keep-columns", *flags])
    with pytest.raises(SystemExit):
        main()
    assert [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()] == texts


def draft_of(process):
    """The draft of out.csv, once it holds the answer to a first line."""
    process.stdin.write(b"card\n")
    while process.poll() is None:
        for draft in Path().glob(".*out.csv"):
            if b"billing" in draft.read_bytes():
                return draft
        time.sleep(0.02)
    pytest.fail(process.stderr.read().decode())


def predicting(on_hangup):
    command = [*COMMAND, "predict", "m.tblend", "-o", "out.csv"]
    previous = signal.signal(signal.SIGHUP, on_hangup)  # which the child inherits
    try:
        return subprocess.Popen(command, bufsize=0, umask=0o022, **PIPES)
    finally:
        signal.signal(signal.SIGHUP, previous)


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_no_draft(name):
    Path("out.csv").write_text("old")
    before, number = set(Path().iterdir()), getattr(signal, name)
    with predicting(signal.SIG_DFL) as process:
        draft_of(process)
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (-number, b"")
    assert (set(Path().iterdir()), Path("out.csv").read_text()) == (before, "old")


@posix_only
def test_a_private_files_draft_is_private_and_nohup_is_respected():
    Path("out.csv").touch(0o600)
    with predicting(signal.SIG_IGN) as process:
        mode = stat.S_IMODE(draft_of(process).stat().st_mode)
        process.send_signal(signal.SIGHUP)
        process.stdin.close()
        assert (process.wait(60), mode) == (0, 0o600)


@posix_only
@pytest.mark.parametrize("name", ["out.csv", "m.tblend"])
def test_the_folder_is_synced_after_the_rename(name, monkeypatch):
    Path(name).write_text("old") if name == "out.csv" else Path(name).unlink()
    synced = []

    def fsync(descriptor):
        is_renamed = Path(name).exists() and Path(name).read_bytes() != b"old"
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), is_renamed))

    monkeypatch.setattr(os, "fsync", fsync)
    run("predict", "m.tblend", "in.csv", "-o", name) if name == "out.csv" else save_model()
    assert synced == [(False, False), (True, True)]


@posix_only
def test_a_replaced_file_is_not_opened_to_another_group():
    groups = [os.getegid() + 1] if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    Path("out.csv").touch(0o640)
    os.chown("out.csv", -1, min(groups))
    run("predict", "m.tblend", "in.csv", "-o", "out.csv")
    assert Path("out.csv").stat().st_gid == min(groups)


@posix_only
def test_inspect_says_where_it_ran_out_of_room():
    import resource

    run("inspect", "in.csv")  # so that Python has no compiled module left to write
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        result = run("inspect", "in.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 1
    assert f"temporary file in {tempfile.gettempdir()}" in result.stderr
    assert "TMPDIR" in result.stderr
