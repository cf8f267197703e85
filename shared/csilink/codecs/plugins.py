"""Code that the operator names: `package.module:Class`, or an entry point."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from csilink.codecs.base import Codec, Entry, Library, Model
from csilink.errors import ModelError, is_whole, quote
from csilink.formats.slot import LONGEST_ID
from csilink.panel import MAX_PORTS, Panel

GROUP = "csilink.codecs"
CODE_PATTERN = re.compile(r"[^\W\d]\w*(\.\w+)*:\w+(\.\w+)*")
# They come before all installed ones, so that no package can take a shipped model's name.
BUILT_IN = (
    EntryPoint("zoo", "csilink.codecs.zoo:Zoo", GROUP),
    EntryPoint("codebooks", "csilink.codecs.codebooks.names:Codebooks", GROUP),
    EntryPoint("doppler", "csilink.codecs.codebooks.doppler:DopplerCodebooks", GROUP),
)


class _Single(Library):
    """A model answers to its entry point's name and to its own."""

    def __init__(self, alias: str, model: Model) -> None:
        self._alias, self._model = alias, model

    def find(self, name: str) -> Model | None:
        return self._model if name in (self._alias, self._model.name) else None

    def entries(self) -> Iterable[Entry]:
        model = self._model
        return [Entry(self._alias, model.pairing_id, model.panel, model.subbands, model.learned)]


def libraries(wanted: str | None = None) -> Iterator[Library]:
    """The built-in and then the installed ones, each imported only once it is reached.

    One that fails to load is passed over with a warning, unless its name is the `wanted` one.
    """
    yield from map(_library, BUILT_IN)
    for point in _installed():
        try:
            library = _library(point)
        except ModelError as error:
            if point.name == wanted:
                raise
            _warn_once(str(error))
        else:
            yield library


def load_code(reference: str) -> Model:
    """`package.module:Class`. The current folder is searched too, after all that is installed."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    made = _make(EntryPoint(reference, reference, GROUP))
    if isinstance(made, Library):
        raise ModelError(f"{reference} is a library of models. Name one of them.")
    return made


def checked(model: object, label: str) -> Model:
    """A user's model, if it has all that the link reads from it."""
    if not isinstance(model, Model):
        raise ModelError(f"The plug-in {label} is neither a Codec nor a Model object.")

    def require(name: str, what: str, holds: Callable[[Any], bool]) -> None:
        if not holds(value := getattr(model, name, None)):
            raise ModelError(f"The plug-in {label} needs `{name}`, {what}, not {quote(value)}.")

    require("name", "a str", lambda name: isinstance(name, str))
    what = f"a str of up to {LONGEST_ID} characters"
    require("pairing_id", what, lambda text: isinstance(text, str) and len(text) <= LONGEST_ID)
    bound = isinstance(model, Codec)
    if bound or model.panel is not None:
        require("panel", f"a Panel of 2 to {MAX_PORTS} ports", _is_panel)
    if bound or model.subbands is not None:
        require("subbands", "an int from 1 up", _is_count)
    if bound:
        require("max_rank", "an int from 1 up", _is_count)
    return model


@cache
def _installed() -> list[EntryPoint]:
    return sorted(entry_points(group=GROUP), key=lambda point: point.name)


@cache
def _library(point: EntryPoint) -> Library:
    made = _make(point)
    return made if isinstance(made, Library) else _Single(point.name, made)


def _make(point: EntryPoint) -> Model | Library:
    """The object itself, or what calling it without arguments gives."""
    try:
        found = point.load()
        made = found if isinstance(found, Model | Library) else found()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ModelError(f"The plug-in {point.value} cannot be loaded. {cause}") from error
    return made if isinstance(made, Library) else checked(made, point.value)


def _is_count(value: Any) -> bool:
    return is_whole(value) and value >= 1


def _is_panel(panel: object) -> bool:
    return isinstance(panel, Panel) and 2 <= panel.ports <= MAX_PORTS


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("csilink").warning(message)
