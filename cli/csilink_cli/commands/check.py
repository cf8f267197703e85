"""`csilink check`."""

import json

from csilink.conformance import check
from csilink.errors import ModelError
from csilink.formats.tables import tabulate
from csilink_cli.arguments import Check


def run(args: Check) -> None:
    findings = check(args.model, args.panel)
    if args.json:
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        rows = [
            {"check": name, "geometry": geometry, "result": "FAILED" if fault else "ok"}
            for geometry, name, fault in findings
        ]
        faults = [f"\n{name} ({geometry}): {fault}" for geometry, name, fault in findings if fault]
        print(tabulate(rows), *faults, sep="\n")
    if failed := sum(finding.fault is not None for finding in findings):
        raise ModelError(f"{args.model} failed {failed} of {len(findings)} checks.")
