"""Compiled kernels are kept for as long as they are right, and no longer."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from csilink.kernels import jit

SOURCES = {
    "jit_constants": """
from typing import NamedTuple
import numpy as np
GAIN = 2
TABLE = np.array([100, 200])
UNUSED = 5
class Pair(NamedTuple):
    first: int
    second: int
""",
    "jit_inner": """
import jit_constants as constants
from csilink.kernels.jit import kernel
from jit_constants import GAIN
@kernel
def inner(x):
    return GAIN * x + constants.TABLE[0]
""",
    "jit_outer": """
from csilink.kernels.jit import kernel
from jit_inner import inner
@kernel
def outer(pair):
    return inner(pair.first)
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the modules afresh and call the kernel: its result, and whether it was compiled."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def run():
        outer = importlib.import_module("jit_outer").outer
        result = outer(sys.modules["jit_constants"].Pair(3, 4))
        for name in SOURCES:
            del sys.modules[name]
        return result, bool(outer.stats.cache_misses)

    assert run() == (106, True)
    return run


@pytest.mark.parametrize(
    ("module", "old", "new", "expected"),
    [
        ("jit_constants", "GAIN = 2", "GAIN = 3", (109, True)),
        ("jit_constants", "[100,", "[300,", (306, True)),
        ("jit_constants", "first: int\n    second:", "second: int\n    first:", (108, True)),
        ("jit_inner", "x + constants", "x - constants", (-94, True)),
        ("jit_constants", "UNUSED = 5", "UNUSED = 6", (106, False)),
    ],
)
def test_a_kernel_is_compiled_again_when_what_it_uses_changes(
    run, tmp_path, module, old, new, expected
):
    (tmp_path / f"{module}.py").write_text(SOURCES[module].replace(old, new))
    assert run() == expected


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:500], lambda data: data[:900] + b"oops" + data[904:]],
)
def test_a_damaged_cache_is_replaced_and_compiling_is_announced_once(run, tmp_path, caplog, damage):
    jit._say_once.cache_clear()
    assert run() == (106, False)
    assert not caplog.records
    for path in tmp_path.glob("__pycache__/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert run() == (106, True)
    assert run() == (106, False)
    assert ["compiling" in record.message for record in caplog.records] == [True]


_ADD = """
import numpy as np
from csilink.kernels.jit import kernel
from csilink.kernels.lanes import load, total
@kernel
def add(x):
    return total(load(x, 0) + 1)
print(add(np.full(16, 3, np.int32)), "compiled" if add.stats.cache_misses else "loaded")
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the compiler's own source with one kernel beside it, and an empty home folder."""
    shutil.copytree(
        Path(jit.__file__).parent,
        tmp_path / "csilink" / "kernels",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (tmp_path / "csilink" / "__init__.py").touch()
    (tmp_path / "add.py").write_text(_ADD)
    (tmp_path / "home").mkdir()
    return tmp_path


def start(install, **environment):
    """What a new process prints, and its warnings. Root gives up its right to pass permissions."""
    unprivileged = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] * (os.geteuid() == 0)
    done = subprocess.run(
        [*unprivileged, sys.executable, "-B", install / "add.py"],
        env={"PATH": os.environ["PATH"], "HOME": install / "home"} | environment,
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    return done.stdout.strip(), done.stderr


def lock(folder):
    """Make it read-only and, if root runs the tests, another user's."""
    for path in [folder, *folder.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
        if os.geteuid() == 0:
            os.chown(path, 65534, 65534)
    folder.chmod(0o555)


@pytest.mark.parametrize("named", [False, True])
def test_a_filled_cache_is_used_where_nothing_can_be_written(install, named):
    environment = {"NUMBA_CACHE_DIR": install / "cache"} if named else {}
    assert start(install, **environment)[0] == "64 compiled"
    lock(install)
    assert start(install, **environment) == ("64 loaded", "")


def test_with_nowhere_to_keep_kernels_they_run_and_a_warning_names_the_setting(install):
    lock(install)
    printed, warned = start(install)
    assert (printed, warned.count("Set NUMBA_CACHE_DIR")) == ("64 compiled", 1)


def test_the_home_folder_serves_an_install_whose_own_cache_is_stale_and_read_only(install):
    assert start(install)[0] == "64 compiled"
    lock(install / "__pycache__")
    # No kernel names an operator's rule.
    lanes = install / "csilink" / "kernels" / "lanes.py"
    lanes.write_text(lanes.read_text().replace('builder, "add", *both', 'builder, "sub", *both'))
    assert [start(install)[0] for _ in range(2)] == ["32 compiled", "32 loaded"]


def test_another_release_of_numba_compiles_again(run, monkeypatch):
    monkeypatch.setitem(jit._LIBRARIES, "numba", "0.1")
    assert run() == (106, True)


def test_an_inner_kernel_can_still_be_called_alone(tmp_path, monkeypatch):
    # A kernel that is found in the cache compiles nothing inside it.
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @jit.kernel
    def scaled(x, gain=2):
        return x * gain

    @jit.kernel
    def both(x):
        return scaled(x, 3) + scaled(x, gain=5)

    assert (both(1.5), scaled(1.5)) == (12, 3)
