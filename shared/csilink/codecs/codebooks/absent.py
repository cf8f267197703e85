"""Why a name that looks like a codebook's names none."""

import re

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.codebooks.base import SUBBAND_COUNTS, codebook_name
from csilink.codecs.codebooks.doppler import PERIODS, doppler_names, find_doppler
from csilink.codecs.codebooks.names import PANELS, codebook_names, find_codebook
from csilink.errors import OptionError, quote
from csilink.panel import Panel

_NAME = re.compile(
    r"(?P<family>beam|type1b?|(adapted-)?etype2|doppler(?P<periods>\d{1,4}))"
    r"(-c(?P<number>\d{1,4}))?"
    r"-(?P<panel>\d{1,4}x\d{1,4}(-dualpol)?)(-sb(?P<subbands>\d{1,4}))?",
    re.ASCII,
)


def why_absent(name: str) -> str | None:
    """Sentences, or None for a name that has another form or does name a codebook."""
    match = _NAME.fullmatch(name)
    if not match or find_codebook(name) or find_doppler(name):
        return None
    return f"There is no codebook {quote(name)}. {_cause(match)}"


def _cause(match: re.Match[str]) -> str:
    family, subbands = match["family"], int(match["subbands"] or DEFAULT_SUBBANDS)
    if match["periods"] and match["periods"] not in map(str, PERIODS):
        return f"The Doppler codebook is {_either([f'doppler{count}' for count in PERIODS])}."
    if subbands not in SUBBAND_COUNTS:
        return (
            f"Codebooks take {SUBBAND_COUNTS[0]} to {SUBBAND_COUNTS[-1]} subbands, not {subbands}."
        )
    try:
        panel = Panel.parse(match["panel"])
    except OptionError as error:
        return str(error)
    if not (kinds := _kinds(family, panel)):
        return _other_panels(family, panel)
    kind = f"{family}-c{int(match['number'])}" if match["number"] else family
    if kind in kinds or kinds == [family]:
        return f"Write {codebook_name(kind if kind in kinds else family, panel, subbands)}."
    return f"On {panel.ports} ports, {family} has the combinations c1 to c{len(kinds)}."


def _kinds(family: str, panel: Panel) -> list[str]:
    """A family's names on a panel, without their geometry."""
    doppler = [name for count in PERIODS for name in doppler_names(panel, DEFAULT_SUBBANDS, count)]
    names = codebook_names(panel) + doppler
    return [name.removesuffix(f"-{panel}") for name in names if name.startswith(f"{family}-")]


def _other_panels(family: str, panel: Panel) -> str:
    taken = [other for other in PANELS if _kinds(family, other)]
    if panel.polarisations == 2 and all(other.polarisations == 1 for other in taken):
        return f"{family} is only for panels of one polarisation."
    if alike := [str(other) for other in taken if other.ports == panel.ports]:
        return f"Of the panels of {panel.ports} ports, {family} takes {_either(alike)}."
    counts = _either([str(count) for count in sorted({other.ports for other in taken})])
    return f"{panel} has {panel.ports} ports, and {family} takes {counts}."


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
