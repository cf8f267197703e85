"""`python -m benchmarks [PART ...]`, on a quiet machine."""

import argparse
import os
from importlib import import_module
from pathlib import Path

PARTS = ("codecs", "interfaces", "services", "training")

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", default=PARTS, help=f"of {', '.join(PARTS)} (default: all)")
parser.add_argument("--peers", type=Path, help="a Python with LitServe, MLServer and csilink")
args = parser.parse_args()
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
for part in args.parts:
    options = [args.peers and args.peers.absolute()] if part == "services" else []
    import_module(f"benchmarks.{part}").run(*options)
