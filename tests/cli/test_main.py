"""The command line itself: help, wrong options, and signals."""

import shlex
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from csilink_cli.arguments import Command
from csilink_cli.main import main

COMMANDS = [command.__name__.lower() for command in Command.__subclasses__()]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert command in cli("--help")
    assert f"Usage: csilink {command}" in cli(command, "-h")


def test_the_list_of_commands_cuts_no_summary_short(cli):
    assert "..." not in cli("--help").partition("Commands:")[2]


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == f"csilink {version('csilink')}\n"


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from csilink_cli.main import main; main(['evaluate', '--help']);"
        "sys.exit(any(name in sys.modules for name in ('numpy', 'rich', 'numba')))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("serve", "ue, bs"),
        ("serve bs --port 70000", "65535"),
        ("evalute", "evaluate"),
        ("encode h.npy", "--output"),
        ("encode h.npy -o r.json --bitz 3", "--bits"),
        ("evaluate h.npy --bits 45,x", "whole numbers"),
        ("evaluate h.npy --snr-db nan", "--snr-db"),
        ("evaluate h.npy --effort 3", "--effort"),
    ],
)
def test_a_wrong_command_line_is_one_line_and_status_2(capsys, words, cause):
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_the_old_output_and_no_partial_file(tmp_path, stop):
    (tmp_path / "h.npy").write_bytes(b"old")
    code = f"""
import signal, sys
from csilink.formats import npy
from csilink_cli.main import main

signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
npy.header_bytes = lambda *_: signal.raise_signal({int(stop)})
sys.exit(main(["data", "--scene", "sample", "-o", "h.npy"]))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 128 + stop
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("h.npy", b"old")]


@pytest.mark.parametrize(
    ("words", "missing", "extra"),
    [
        ("simulate", "torch", "data"),
        ("data --scene florence", "mitsuba", "data"),
        ("train --config paper -o m", "torch", "train"),
        ("study --quick", "torch", "train"),
    ],
)
def test_a_missing_extra_is_the_one_that_the_command_needs(words, missing, extra, tmp_path):
    # A module of that name in the working folder hides the real one.
    hidden = f"raise ModuleNotFoundError(name={missing!r})"
    (tmp_path / f"{missing}.py").write_text(hidden)
    code = f"import sys; from csilink_cli.main import main; sys.exit(main({words.split()}))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    advice = shlex.split(done.stderr.partition("Run: ")[2])
    assert advice == [sys.executable, "-m", "pip", "install", f"csilink[{extra}]"]
