"""Run a command, and turn its errors into one line each."""

import gc
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from typer import TyperException
from typer.main import get_command

from csilink_cli.arguments import Command, app

# The modules that each extra installs. Sionna brings PyTorch with it.
_BRINGS = {
    "train": ("torch", "onnx", "onnxscript"),
    "data": ("sionna", "mitsuba", "drjit", "torch"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 1 for input that cannot be used, and 2 for a wrong command line."""
    words = sys.argv[1:] if argv is None else argv
    try:
        parsed = get_command(app).main(words or ["--help"], "csilink", standalone_mode=False)
    except TyperException as error:
        return _fail(" ".join(error.format_message().split()), error.exit_code)
    if not isinstance(parsed, Command):
        return parsed if words else 2
    with _unwinding():
        return _run(parsed)


@contextmanager
def _unwinding() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, and leave no partial file and no child process."""
    fatal = [
        stop
        for stop in signal.Signals
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL
    ]
    for stop in fatal:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for stop in fatal:
            signal.signal(stop, signal.SIG_DFL)


def _run(command: Command) -> int:
    # Matrices here are small: BLAS threads would only spin, and take cores from workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules hold no garbage. To search them for it, as they load and at the exit, would take a
    # third of a short command's time.
    gc.disable()
    from csilink.errors import CsilinkError

    try:
        try:
            module = import_module(f"csilink_cli.commands.{type(command).__name__.lower()}")
        finally:
            gc.freeze()
            gc.enable()
        module.run(command)
    except CsilinkError as error:
        return _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        for extra in command.extras:
            if missing in _BRINGS[extra]:
                # This Python's pip finds csilink installed, from wherever, and only adds the extra.
                pip = shlex.join([sys.executable, "-m", "pip", "install", f"csilink[{extra}]"])
                return _fail(f"This needs {missing}, which the extra `{extra}` brings. Run: {pip}")
        raise
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"csilink: {message}", file=sys.stderr)
    return status
