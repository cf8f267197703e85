"""How csilink compiles its inner loops, and keeps them on disk."""

import contextlib
import functools
import hashlib
import inspect
import logging
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}
# Their versions stand for their code.
_LIBRARIES = {"numba": numba.__version__, "llvmlite": llvmlite.__version__, "numpy": np.__version__}
_SEAL_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile with Numba on first use, and keep the result on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """A kernel that only kernels call, and that makes no arrays.

    So it counts no references, which would take longer than its work, and compiles sooner.
    """
    bare = {
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    return cast(Function, numba.njit(**_OPTIONS, **bare)(function))


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature, sealed with a hash of its contents and of all that went into it.

    Numba's own cache misses a change to a kernel or constant of another file, and fails on a
    damaged entry. Here either one breaks the seal, and the kernel is compiled again.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _numba(self) -> Any:
        """Numba's choice of a folder, and its way to serialise."""
        return caching.CompileResultCacheImpl(self._function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(OSError):
            stored = self._path(signature, context.codegen()).read_bytes()
            seal, contents = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
            if seal == self._seal(signature, contents):
                return self._numba.rebuild(context, pickle.loads(contents))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._numba.check_cachable(compiled):
            return
        contents = serialize.dumps(self._numba.reduce(compiled))
        path = self._path(signature, compiled.codegen)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            partial.write_bytes(self._seal(signature, contents) + contents)
            partial.replace(path)
        except OSError:
            # A full disk costs the next process its compiling, and this one nothing.
            partial.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = signature, codegen.magic_tuple(), sys.version, numba.config.BOUNDSCHECK
        variant = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
        name = f"{Path(inspect.getfile(self._function)).stem}.{self._function.__name__}"
        return Path(self._numba.locator.get_cache_path(), f"{name}-{variant}.nbc")

    def _seal(self, signature: Any, contents: bytes) -> bytes:
        sources = [*_describe((_LIBRARIES, _OPTIONS, signature, self._function), (), set())]
        return hashlib.sha256(repr(sources).encode() + contents).digest()


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[Any]:
    """All that Numba compiles in from `value`: code, constants and fields, however far they lie.

    `names` are those that the code in hand mentions, and so all that it can take from a module.
    """
    if callable(value):
        value = inspect.unwrap(value)
    parts: Any = ()
    if isinstance(value, FunctionType | ModuleType):
        home = getattr(value, "__module__", value.__name__)
        yield home, value.__name__
        if home.partition(".")[0] in _LIBRARIES:
            return
        if isinstance(value, FunctionType):
            names, scope = _names(value.__code__), value.__globals__
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__code__, value.__defaults__, *cells
        else:
            scope = vars(value)
        if (value, names) in seen:
            return
        seen.add((value, names))
        parts = *parts, {name: scope[name] for name in names if name in scope}
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = value.co_consts
    elif isinstance(value, type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
        parts = [getattr(value, "_field_defaults", None)]
    elif isinstance(value, numba.types.BaseTuple):
        parts = getattr(value, "instance_class", None), *value.types
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, tuple | list):
        parts = type(value), len(value), *value
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    else:
        yield repr(value)
    for part in parts:
        yield from _describe(part, names, seen)


def _names(code: CodeType) -> tuple[str, ...]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return sum(inner, code.co_names)


@functools.cache
def _announce_compiling() -> None:
    # A warning, since Python shows those on stderr when logging has not been set up.
    logging.getLogger("csilink").warning(
        "csilink is compiling for this processor. It takes a while, and is kept for later runs."
    )


@kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """`target[:] = source` for contiguous arrays, which Numba compiles and runs far faster."""
    old, new = source.reshape(-1), target.reshape(-1)
    for index in range(len(new)):
        new[index] = old[index]
