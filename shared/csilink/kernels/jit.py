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
from llvmlite import binding as llvm
from numba.core import caching, compiler, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from csilink.errors import FileError

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "nopython": True,
    "no_cfunc_wrapper": True,
}
# Their versions stand for their code.
_LIBRARIES = {"numba": numba.__version__, "llvmlite": llvmlite.__version__, "numpy": np.__version__}
_SEAL_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile with Numba on first use, and keep the result on disk."""
    return cast(Function, _Kernel(function))


def subroutine(function: Function) -> Function:
    """A kernel that only kernels call, and that neither makes nor returns arrays.

    So it counts no references, which would take longer than its work.
    """
    return cast(Function, _Inner(function, _nrt=False, forceinline=True))


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python calls this one, and other kernels see the `_Inner` form of it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS)
        self._cache = _Cache(function)

    @functools.cached_property
    def _inner(self) -> "_Inner":
        return _Inner(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return self._inner._numba_type_


class _Inner(CPUDispatcher):  # type: ignore[misc]
    """Code that is optimised and made into machine code once, with the kernel that Python calls.

    Numba would do both at every level of calls, and again for each constant argument.
    """

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        bare = _OPTIONS | options | {"no_cpython_wrapper": True}
        super().__init__(function, targetoptions=bare, pipeline_class=_InnerCompiler)

    def get_call_template(self, arguments: Any, named: Any) -> Any:
        plain = {name: numba.types.unliteral(kind) for name, kind in named.items()}
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), plain)


class _InnerCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _InnerLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Keep the functions for callers to link, and leave none to be made into machine code."""
        module = self._final_module
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        self._shared_module = module.clone()
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, self._codegen._pass_builder())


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
        try:
            return caching.CompileResultCacheImpl(self._function)
        except RuntimeError as error:
            raise FileError(
                "csilink keeps its compiled code in its install or the home folder, and can write "
                "to neither. Set NUMBA_CACHE_DIR to a folder that it can."
            ) from error

    def load_overload(self, signature: Any, context: Any) -> Any:
        # All that stored code needs. Numba's own cache imports its whole compiler, and SciPy.
        rtsys.initialize(context)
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
