"""Reading the manual's commands, running them, and comparing their output with what it shows.

| Block | Run by |
|---|---|
| `sh`, `python` | `make test`. If it prints a figure, it must show its output. |
| `shell`, `py` | `make test-tools`, if it shows its output |
| `c` | `tests/services/test_c.py` |

A block's output is the `text` block after it. That may leave out lines, and words of a line, and
may round, but only truly. If it starts with `csilink: `, the block must fail.

Or the output is a table under the comment `BY_RUN`, with a row for each run of `csilink evaluate`.
A heading names rows of the run, each by its start, in backticks. The cell lists the SGCS of the
first few of those, or their `needs` or `every` if the heading ends in that word.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALWAYS, WITH_TOOLS = ("sh", "python"), ("shell", "py")
BY_RUN = "<!-- checked: a row for each run -->"
_BLOCK = re.compile(rf"^```(\w+)\n(.*?)^```|^{BY_RUN}\n+((?:\|[^\n]*\n)+)", re.M | re.S)
_FIGURE = re.compile(r"([<>=+-]*)(\d[\d,]*)(?:\.(\d+))?(%?)")
# Another processor rounds differently, and so settles a few near ties the other way.
_LAST_PLACES, _STEADY_PLACES, _WHOLE_SHARE = 2, 3, 0.01


class Example(NamedTuple):
    language: str
    code: str
    shown: str = ""


def blocks(page, *languages):
    """(language, code) of each block in one of these languages, or of all. A table is `text`."""
    found = _BLOCK.findall(page.read_text())
    found = [(language or "text", code or table) for language, code, table in found]
    return [block for block in found if block[0] in languages or not languages]


def examples(page):
    """The blocks of code with their outputs. Text before the first of them is a diagram."""
    found = []
    for language, code in blocks(page):
        if language != "text":
            found.append(Example(language, code))
        elif found:
            last = found[-1]
            assert last.language in ALWAYS + WITH_TOOLS, f"No test runs what prints:\n{code}"
            assert not last.shown, f"No command prints:\n{code}"
            found[-1] = last._replace(shown=code)
    return found


def row(page, heading, *start):
    """In a table or an output under a heading: the cells of the first row that starts so."""
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}")[2].partition("\n## ")[0]
    for line in section.splitlines():
        cells = tuple(cell.strip() for cell in re.split(r"\||  +", line.strip("|")))
        if cells[: len(start)] == start:
            return cells
    raise AssertionError(f"{page} has no row {start} under {heading}.")


def run(language, code, folder):
    command = ["bash", "-ec"] if language in ("sh", "shell") else [sys.executable, "-c"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    return subprocess.run(
        [*command, code], cwd=folder, env=environment, capture_output=True, text=True
    )


def fault(example, folder):
    """Run an example, and say how it differs from the page, if it does."""
    done = run(example.language, example.code, folder)
    if bool(done.returncode) != example.shown.startswith("csilink: "):
        return f"{example.code}ends with the status {done.returncode}:\n{done.stderr}"
    if has_figures(done.stdout) and not has_figures(example.shown):
        return f"{example.code}prints figures that the page does not show:\n{done.stdout}"
    if wrong := not_printed(example.shown, done.stdout + done.stderr):
        return f"{example.code}does not print\n{wrong}\nbut:\n{done.stdout or done.stderr}"
    return None


def has_figures(text):
    return bool(re.search(r"\d", text))


def not_printed(shown, printed):
    """The first line of `shown` that `printed` does not bear out."""
    if shown.startswith("|"):
        return _row_not_printed(shown, printed)
    lines = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        words = [word for word in line.split() if word != "..."]
        if not any(_among(words, candidate.split()) for candidate in lines):
            return line
    return None


def _row_not_printed(table, printed):
    headings, _, *rows = (line.strip("|").split("|") for line in table.splitlines())
    runs = re.split(r"^[\d,]+ channels, .*", printed, flags=re.M)[1:]
    if len(rows) != len(runs):
        return f"{len(rows)} runs"
    for cells, output in zip(rows, runs, strict=True):
        for heading, cell in zip(headings, cells, strict=True):
            if names := tuple(re.findall("`(.+?)`", heading)):
                column = {"needs": -1, "every": 5}.get(heading.split()[-1], 3)
                found = [
                    row.split()[column] for row in output.splitlines() if row.startswith(names)
                ]
                shown = cell.strip().split(", ")
                if len(found) < len(shown) or not all(map(_same, shown, found)):
                    return f"{cell} under {heading}, in {'|'.join(cells)}"
    return None


def _among(words, others):
    rest = iter(others)
    return all(any(_same(word, other) for other in rest) for word in words)


def _same(shown, printed):
    ours, theirs = _FIGURE.fullmatch(shown), _FIGURE.fullmatch(printed)
    if not (ours and theirs and ours.group(1, 4) == theirs.group(1, 4)):
        return shown == printed
    value, found = (float(f"{m[2].replace(',', '')}.{m[3] or 0}") for m in (ours, theirs))
    if not ours[3]:
        return abs(value - found) <= _WHOLE_SHARE * value
    places = max(len(ours[3]), min(len(theirs[3] or ""), _STEADY_PLACES))
    rounding = 0.5 / 10 ** len(ours[3]) if len(ours[3]) < places else 0
    return abs(value - found) <= rounding + _LAST_PLACES / 10**places
