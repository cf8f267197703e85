"""Run a command, and turn its errors into one line each."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from csilink_cli.parser import build_parser

_EXTRAS = {
    "torch": "train",
    "onnx": "train",
    "onnxscript": "train",
    "sionna": "data",
    "mitsuba": "data",
}


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    # Matrices here are small: BLAS threads would only spin, and take cores from workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from csilink.errors import CsilinkError

    try:
        import_module(f"csilink_cli.commands.{args.command}").run(args)
    except CsilinkError as error:
        return _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        return _fail(
            f"This needs {error.name}. In the csilink folder, run: pip install '.[{extra}]'"
        )
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"csilink: {message}", file=sys.stderr)
    return 1
