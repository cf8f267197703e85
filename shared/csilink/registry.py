"""Find codecs by name, by folder and by pairing ID."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import csilink_zoo
from csilink.codecs.aligned.codec import AlignedCodec
from csilink.codecs.auto import AUTO, AutoCodec, auto_id
from csilink.codecs.base import Codec
from csilink.codecs.codebooks.names import codebook_names, find_codebook, names_by_pairing_id
from csilink.codecs.learned import LearnedCodec
from csilink.codecs.paper import PaperCodec
from csilink.errors import PairingError, UnknownModelError, quote
from csilink.formats.manifest import MANIFEST, Manifest
from csilink.panel import Panel

DEFAULT_MODEL = "urban-8x4"
KINDS: dict[str, type[LearnedCodec]] = {"paper": PaperCodec, "aligned": AlignedCodec}
_ZOO = Path(csilink_zoo.__file__).parent


def load_codec(model: str | os.PathLike[str]) -> Codec:
    """A shipped model or a codebook by its name, or a model's folder; `auto:` may lead either."""
    if isinstance(model, str):
        if codec := _shipped(model):
            return codec
        if model.startswith(f"{AUTO}:"):
            learned = load_codec(model.removeprefix(f"{AUTO}:"))
            if not isinstance(learned, LearnedCodec):
                raise UnknownModelError(f"{AUTO} wraps a learned model, not {learned.name}.")
            return AutoCodec(learned)
    if not os.path.isdir(model):
        raise UnknownModelError(
            f"{quote(os.fspath(model))} is neither a model's name nor a folder. "
            "`csilink models` lists the names."
        )
    return _load_folder(Path(model))


def shipped_names(panel: Panel, subbands: int) -> list[str]:
    """The shipped models and the codebooks that take these channels."""
    fitting = [m.name for m in _zoo().values() if (m.panel, m.subbands) == (str(panel), subbands)]
    return fitting + codebook_names(panel, subbands)


class Catalog:
    """What a service or a command may use: `models`, or else all that is shipped.

    Callers name codecs and never paths. Each learned model brings its `auto` form. Of two
    models with one name the first has it, and either can be named by its pairing ID.
    """

    def __init__(self, models: Sequence[str] = ()) -> None:
        self.chosen = [load_codec(model) for model in models]
        autos = [AutoCodec(codec) for codec in self.chosen if isinstance(codec, LearnedCodec)]
        self._held = {codec.pairing_id: codec for codec in [*self.chosen, *autos]}
        self._names = {codec.name: codec for codec in reversed(self._held.values())}
        wrapped = [codec for codec in self._held.values() if isinstance(codec, AutoCodec)]
        self._names |= {AUTO: wrapped[0]} if wrapped else {}

    @property
    def default(self) -> Codec:
        return self.chosen[0] if self.chosen else load_codec(DEFAULT_MODEL)

    def by_name(self, name: str | None) -> Codec:
        if name is None:
            return self.default
        codec = self._names.get(name) if self.chosen else _shipped(name)
        if codec := codec or self._find(name):
            return codec
        raise UnknownModelError(f"No model named {quote(name)} is served. /v1/models lists them.")

    def by_pairing_id(self, pairing_id: str) -> Codec:
        if codec := self._find(pairing_id):
            return codec
        raise PairingError(
            f"No model here has the pairing ID {quote(pairing_id)}. "
            "Give the model that encoded these reports with --model."
        )

    def listed(self) -> list[Codec]:
        """The default first. Codebooks are listed only for the channels of shipped models."""
        if self.chosen:
            return list(self._held.values())
        shapes = dict.fromkeys((m.panel, m.subbands) for m in _zoo().values())
        names = [
            name for panel, count in shapes for name in shipped_names(Panel.parse(panel), count)
        ]
        return [load_codec(name) for name in [*names, *(f"{AUTO}:{name}" for name in _zoo())]]

    def _find(self, pairing_id: str) -> Codec | None:
        if self.chosen:
            return self._held.get(pairing_id)
        name = _zoo_ids().get(pairing_id) or names_by_pairing_id().get(pairing_id)
        return _shipped(name) if name else None


def _shipped(name: str) -> Codec | None:
    name = f"{AUTO}:{DEFAULT_MODEL}" if name == AUTO else name
    return _shipped_model(name) if name.removeprefix(f"{AUTO}:") in _zoo() else _codebook(name)


@cache
def _shipped_model(name: str) -> Codec:
    learned = name.removeprefix(f"{AUTO}:")
    return _load_folder(_ZOO / name) if name == learned else AutoCodec(_shipped_model(learned))


_codebook = lru_cache(maxsize=64)(find_codebook)


def _load_folder(folder: Path) -> Codec:
    manifest = Manifest.read(folder)
    return KINDS[manifest.kind](manifest, manifest.contents(folder))


@cache
def _zoo() -> dict[str, Manifest]:
    folders = [file.parent for file in _ZOO.glob(f"*/{MANIFEST}")]
    folders.sort(key=lambda folder: (folder.name != DEFAULT_MODEL, folder.name))
    return {folder.name: Manifest.read(folder) for folder in folders}


@cache
def _zoo_ids() -> dict[str, str]:
    plain = {manifest.pairing_id: name for name, manifest in _zoo().items()}
    return plain | {auto_id(pairing_id): f"{AUTO}:{name}" for pairing_id, name in plain.items()}
