"""Compiled kernels are kept for as long as they are right, and no longer."""

import importlib
import shutil
import sys

import pytest

from csilink.errors import FileError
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
    jit._announce_compiling.cache_clear()
    assert run() == (106, False)
    assert not caplog.records
    for path in tmp_path.glob("__pycache__/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert run() == (106, True)
    assert run() == (106, False)
    assert ["compiling" in record.message for record in caplog.records] == [True]


def test_with_nowhere_to_keep_kernels_the_error_names_the_setting(run, tmp_path, monkeypatch):
    shutil.rmtree(tmp_path / "__pycache__")
    (file := tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(file))
    with pytest.raises(FileError, match="Set NUMBA_CACHE_DIR"):
        run()
    for name in SOURCES:
        del sys.modules[name]


def test_an_inner_kernel_is_typed_once_for_all_constants_and_can_still_be_called_alone(
    tmp_path, monkeypatch
):
    # A kernel that is found in the cache types nothing.
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @jit.kernel
    def scaled(x, gain=2):
        return x * gain

    @jit.kernel
    def both(x):
        return scaled(x, 3) + scaled(x, gain=5)

    assert (both(1.5), scaled(1.5)) == (12, 3)
    assert len(scaled._inner.signatures) == 1
