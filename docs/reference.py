"""Write api.md and commands.md from the source. Run it in a checkout: python docs/reference.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

import csilink
from csilink.options import OPTIONS, Options, StepOptions, StreamOptions, UplinkOptions, declared
from csilink_cli.arguments import app
from csilink_cli.options import FileOptions

# What users call, by topic. A class's other members serve the services.
TOPICS = {
    "Single reports": {
        "Encoder": "load encode stream codec pairing_id",
        "Decoder": "load decode read read_chunks stream",
        "Reports": "save load to_dict from_json to_bytes from_bytes join",
        "Csi": "",
    },
    "Streams": {
        "Sender": "encode lost drop restart steps",
        "Receiver": "read decode drop restart",
        "save_stream": "",
        "load_stream": "",
    },
    "Channels and arrays": {
        "read_channels": "",
        "Channels": "",
        "Panel": "of",
        "whiten": "",
        "calibrate": "",
        "Calibration": "save load apply id dead_ports",
    },
    "Scoring": {"sgcs": "", "evaluate": ""},
    "TDD": {"uplink_precoders": ""},
    "Services": {"Client": "encode feedback decode read stream close", "get_include": ""},
    "Models": {"load_codec": "", "Model": "bind", "Codec": "", "Budget": "", "Library": ""},
}
_TAKERS = {
    Options: "`encode`, `stream`",
    StepOptions: "`stream`, `Sender.encode`",
    StreamOptions: "`stream`",
    UplinkOptions: "`decode`, `read`",
}
_GENERATED = "<!-- docs/reference.py writes this page from the source. -->\n"


def api() -> Iterator[str]:
    yield "# Python API\n"
    yield "Every name here is imported from `csilink`.\n"
    for topic, names in TOPICS.items():
        yield f"## {topic}\n"
        for name, members in names.items():
            own = getattr(csilink, name)
            yield f"### {name}\n"
            yield from _described(name, own)
            for member in members.split():
                yield f"#### {name}.{member}\n"
                yield from _described(f"{name}.{member}", getattr(own, member))
    yield "## Options\n"
    yield "| Option | Meaning | Range | One for each report | Keyword of |\n|---|---|---|---|---|"
    for name, option in OPTIONS.items():
        where = next(calls for kind, calls in _TAKERS.items() if name in declared(kind))
        yield _row(f"`{name}`", option.summary, _span(*option.bounds), "yes" * option.each, where)
    yield "\n## Errors\n"
    yield "| Error | Is a | Meaning |\n|---|---|---|"
    for name in errors():
        error = getattr(csilink, name)
        yield _row(f"`{name}`", f"`{error.__base__.__name__}`", error.__doc__)


def errors() -> list[str]:
    return [name for name in csilink.__all__ if name.endswith("Error")]


def commands() -> Iterator[str]:
    yield "# Commands\n"
    yield "`csilink COMMAND --help` prints the same. A command exits with 1 for input that it"
    yield "cannot use, and with 2 for a wrong command line.\n"
    reading, found = set(FileOptions.__dataclass_fields__), get_command(app).commands
    for name, command in found.items():
        reads = reading <= {option.name for option in command.params}
        own = [option for option in command.params if not (reads and option.name in reading)]
        yield f"## {name}\n"
        yield f"{command.help}{' It takes [the options for files](#files) too.' * reads}\n"
        yield from _options(own)
    yield "## Files\n"
    yield "These say how [a file of channels](files.md) is read.\n"
    yield from _options([option for option in found["encode"].params if option.name in reading])


def _options(options: list[Any]) -> Iterator[str]:
    yield "| Option | Meaning | Range | Default |\n|---|---|---|---|"
    for option in options:
        flags = [flag for flag in option.opts if flag.startswith("-")]
        value = "" if getattr(option, "is_flag", False) else option.metavar
        usage = f"`{', '.join(flags)} {value}".strip().replace("` ", "`") + "`"
        default = "" if option.default is False or option.default in (None, ()) else option.default
        span, meaning = _span(option.min, option.max), option.help
        yield _row(usage, meaning, span, "required" if option.required else default)
    yield ""


def _described(name: str, own: Any) -> Iterator[str]:
    if inspect.isroutine(own) and callable(own):
        signature = inspect.signature(own)
        bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
        signature = inspect.Signature([one for one in bare if one.name != "self"])
        call = textwrap.fill(f"{name}{signature}", 80, subsequent_indent="    ")
        yield f"```py\n{call}\n```\n"
    if not (text := inspect.getdoc(own)):
        raise ValueError(f"{name} has no docstring.")
    # A line like "name, other: text" describes those arguments.
    yield re.sub(r"^(\w+(?:, \w+)*): ", r"- **\1:** ", text, flags=re.M).replace("\n    ", "\n  ")
    yield ""


def _span(least: float | None, most: float | None) -> str:
    low, high = (bound is not None and abs(bound) != float("inf") for bound in (least, most))
    if low and high and most not in (2**31, 2**53):
        return f"{least:,.10g} to {most:,.10g}"
    return f"from {least:g}" if low else ""


def _row(*cells: object) -> str:
    return (
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"
    )


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {
        folder / f"{page.__name__}.md": "\n".join([_GENERATED, *page()]).rstrip() + "\n"
        for page in (api, commands)
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, "utf-8")
