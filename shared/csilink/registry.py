"""Find models by name, by folder and by pairing ID."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.codecs.auto import AUTO, auto, auto_entry
from csilink.codecs.base import Codec, Entry, Library, Model, subband_counts
from csilink.codecs.pairing import paired
from csilink.codecs.plugins import CODE_PATTERN, checked, libraries, load_code
from csilink.codecs.zoo import load_folder
from csilink.errors import OptionError, PairingError, UnknownModelError, quote
from csilink.panel import Panel

DEFAULT_MODEL = "universal"
# They work for whoever names them or holds their reports, and are offered to no one else.
RETIRED_MODELS = ("urban-8x4", "macro-8x2-dualpol")
ModelLike = str | os.PathLike[str] | Model
_AUTO_PREFIX = f"{AUTO}:"


def load_model(model: ModelLike | None = None) -> Model:
    """An installed model's name, a folder or `package.module:Class`; `auto:` may lead each.

    This imports code, so it is for what the operator says. Requests go through a `Catalog`.
    """
    model = DEFAULT_MODEL if model is None else model
    if not isinstance(model, str | os.PathLike):
        return checked(model, type(model).__name__ if isinstance(model, Model) else quote(model))
    if isinstance(model, str):
        if found := _installed(model):
            return found
        if model.startswith(_AUTO_PREFIX):
            return auto(load_model(model.removeprefix(_AUTO_PREFIX)))
        if CODE_PATTERN.fullmatch(model) and not os.path.isdir(model):
            return load_code(model)
    if not os.path.isdir(model):
        raise _unknown(
            os.fspath(model),
            f"{quote(os.fspath(model))} is not a model's name, a folder or package.module:Class. "
            "`csilink models` lists the names.",
        )
    return load_folder(Path(model))


def load_codec(
    model: ModelLike | None = None, panel: str | Panel | None = None, subbands: int | None = None
) -> Codec:
    """A model on a geometry. What is not given is the model's only one, or else 13 subbands."""
    loaded = load_model(model)
    own = loaded.panel if panel is None else Panel.of(panel)
    if own is None:
        raise OptionError(f"{loaded.name} takes any panel, so it must be given one (--panel).")
    usual = loaded.subbands or DEFAULT_SUBBANDS
    return loaded.codec_for(own, usual if subbands is None else subbands)


def shipped_names(panel: Panel, subbands: int, most_periods: int = 1) -> list[str]:
    """The models and codebooks to offer for these channels; the default first.

    A report of the Doppler codebook holds several periods, and is of use only in a stream.
    """
    return [
        entry.name
        for entry in _entries()
        if entry.panel in (None, panel) and subbands in subband_counts(entry)
        if entry.periods <= most_periods and entry.name not in RETIRED_MODELS
    ]


class Catalog:
    """What a service or a command may use: `models`, or else all that is installed.

    Callers name models, and never paths or code. Each learned model brings its `auto` form. Of
    two models with one name the first has it, and either can be named by its pairing ID.
    """

    def __init__(self, models: Sequence[ModelLike] = ()) -> None:
        self.chosen = [load_model(model) for model in models]
        served = [*self.chosen, *(auto(model) for model in self.chosen if model.learned)]
        self._served = list({(model.name, model.pairing_id): model for model in served}.values())
        self._ids = {model.pairing_id: model for model in reversed(self._served)}
        self._names = {model.name: model for model in reversed(self._served)}
        wrapped = [model for model in self._served if model.wraps]
        self._names |= {AUTO: wrapped[0]} if wrapped else {}

    @property
    def default(self) -> Model:
        return self.chosen[0] if self.chosen else load_model()

    def by_name(self, name: str | None) -> Model:
        """By its name or pairing ID. The ID of a model on one geometry gives that codec."""
        if name is None:
            return self.default
        model = self._names.get(name) if self.chosen else _installed(name)
        own = (load() for known, load in self._candidates(name) if known.pairing_id == name)
        if model := model or next(own, None) or self._find(name, None, None):
            return model
        raise _unknown(name, f"No model named {quote(name)} is served. /v1/models lists them.")

    def by_pairing_id(
        self, pairing_id: str, panel: Panel | None = None, subbands: int | None = None
    ) -> Codec:
        """The codec with this ID, which must be for the geometry, if one is stated."""
        if codec := self._find(pairing_id, panel, subbands):
            return codec
        stated = f" on {panel} with a subband count of {quote(subbands)}" if panel else ""
        raise PairingError(
            f"No model here has the pairing ID {quote(pairing_id)}{stated}. "
            "Give the model that encoded these reports with --model."
        )

    def listed(self) -> list[Model]:
        """The default first. Codebooks are listed only for the channels of shipped models."""
        if self.chosen:
            return self._served
        entries = _with_auto([entry for entry in _entries() if entry.listed])
        return [load_model(entry.name) for entry in entries]

    def _find(self, pairing_id: str, panel: Panel | None, subbands: int | None) -> Codec | None:
        for known, load in self._candidates(pairing_id):
            if geometry := paired(known, pairing_id, panel, subbands):
                return load().codec_for(*geometry)
        return None

    def _candidates(self, pairing_id: str) -> Iterator[tuple[Model | Entry, Callable[[], Model]]]:
        """Each model that may have this ID, or a codec that has, and how to get it."""
        if self.chosen:
            held = self._ids.get(pairing_id)
            for model in [held] if held else filter(_has_many_codecs, self._served):
                yield model, partial(load_model, model)
            return
        for library in libraries():
            by_id, general = _index(library)
            for entry in [by_id[pairing_id]] if pairing_id in by_id else general:
                yield entry, partial(_listed_in, library, entry.name)


def _unknown(name: str, otherwise: str) -> UnknownModelError:
    """With the cause, for a codebook that does not exist."""
    # Like each library, it is imported only once it is needed.
    from csilink.codecs.codebooks.absent import why_absent

    return UnknownModelError(why_absent(name.removeprefix(_AUTO_PREFIX)) or otherwise)


def _installed(name: str) -> Model | None:
    name = _AUTO_PREFIX + DEFAULT_MODEL if name == AUTO else name
    found = (_found_in(library, name) for library in libraries(name.removeprefix(_AUTO_PREFIX)))
    return next(filter(None, found), None)


@lru_cache(maxsize=128)
def _found_in(library: Library, name: str) -> Model | None:
    model = library.find(name.removeprefix(_AUTO_PREFIX))
    return auto(model) if model and name.startswith(_AUTO_PREFIX) else model


def _listed_in(library: Library, name: str) -> Model:
    if model := _found_in(library, name):
        return model
    raise UnknownModelError(f"{type(library).__name__} lists {name}, but does not find it.")


def _entries() -> list[Entry]:
    """Of two with one name, the first has it."""
    named: dict[str, Entry] = {}
    for library in libraries():
        for entry in _entries_of(library):
            named.setdefault(entry.name, entry)
    return sorted(named.values(), key=lambda entry: entry.name != DEFAULT_MODEL)


@cache
def _entries_of(library: Library) -> list[Entry]:
    return list(library.entries())


def _with_auto(entries: list[Entry]) -> list[Entry]:
    return entries + [auto_entry(entry) for entry in entries if entry.learned]


@cache
def _index(library: Library) -> tuple[dict[str, Entry], list[Entry]]:
    """A library's models and their `auto` forms by ID, and those of them that have many codecs."""
    entries = _with_auto(_entries_of(library))
    return {entry.pairing_id: entry for entry in entries}, list(filter(_has_many_codecs, entries))


def _has_many_codecs(model: Model | Entry) -> bool:
    return not (model.panel and model.subbands)
