"""How csilink compiles its inner loops, and keeps them on disk."""

import contextlib
import functools
import hashlib
import inspect
import logging
import pickle
import sys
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
# The options here, and the operators of lanes, go into kernels that never name them.
_OWN_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_SEAL_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile with Numba on first use, and keep the result on disk."""
    return cast(Function, _Kernel(function))


def subroutine(function: Function) -> Function:
    """A kernel that only kernels call, and that neither makes nor returns arrays.

    So it counts no references, which would take longer than its work.
    """
    return cast(Function, _inner(function, _nrt=False, forceinline=True))


def _inner(function: Callable[..., Any], **options: bool) -> Any:
    """Code that is optimised and made into machine code once, with the kernel that Python calls.

    Numba would do both at every level of calls, and a first use would take half as long again.
    """
    options |= _OPTIONS | {"no_cpython_wrapper": True}
    return numba.jit(function, pipeline_class=_InnerCompiler, **options)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python calls this one, and other kernels see the `_inner` form of it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS)
        self._cache = _Cache(function)

    @functools.cached_property
    def _inner(self) -> Any:
        return _inner(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return self._inner._numba_type_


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

    Numba's own cache misses a change to a kernel or constant of another file, fails on a damaged
    entry, and will not read a folder that it cannot write. Here a change or damage breaks the seal,
    and the kernel is compiled again.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # All that stored code needs. Numba's own cache imports its whole compiler, and SciPy.
        rtsys.initialize(context)
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                seal, contents = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
                if seal == self._seal(signature, contents):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(contents))
        _say_once(
            "csilink is compiling for this processor. It takes a while, and is kept for later runs."
        )
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Such code holds addresses of this process: those of a constant array of over 1 MB, say.
        if compiled.library.has_dynamic_globals:
            return
        contents = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                # The seal shows a reader that a file is only half written.
                path.write_bytes(self._seal(signature, contents) + contents)
                return
        _say_once(
            "csilink can keep its compiled code nowhere, so the next run will compile again. "
            "Set NUMBA_CACHE_DIR to a folder that it can write."
        )

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """In the folder that the user names; or else beside the source, and in the home folder."""
        locators = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        if numba.config.CACHE_DIR:
            locators = [caching.UserProvidedCacheLocator]
        target = signature, codegen.magic_tuple(), sys.version, numba.config.BOUNDSCHECK
        variant = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
        source = inspect.getfile(self._function)
        name = f"{Path(source).stem}.{self._function.__name__}-{variant}.nbc"
        return [Path(each(self._function, source).get_cache_path(), name) for each in locators]

    def _seal(self, signature: Any, contents: bytes) -> bytes:
        sources = [*_describe((_LIBRARIES, signature, self._function), (), set())]
        return hashlib.sha256(_OWN_SOURCE + repr(sources).encode() + contents).digest()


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
def _say_once(message: str) -> None:
    # A warning, since Python shows those on stderr when logging has not been set up.
    logging.getLogger("csilink").warning(message)
