"""`python -m benchmarks [PART ...]`, on a quiet Linux machine with two cores or more."""

import argparse
import os
import sys
import time
from importlib import import_module
from pathlib import Path

USUAL = ("codecs", "step", "models", "services", "from_c", "command", "features")
PARTS = (*USUAL, "training")

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all but the last)")
parser.add_argument("--peers", type=Path, help="a Python with LitServe and MLServer")
args = parser.parse_args()
if unknown := set(args.parts) - set(PARTS):
    parser.error(f"there is no part {min(unknown)}")
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
for part in args.parts or USUAL:
    started = time.monotonic()
    options = [args.peers and args.peers.absolute()] if part == "services" else []
    import_module(f"benchmarks.{part}").run(*options)
    print(f"\n({part} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
