"""Model folders, and the shipped ones as a library."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

import csilink_zoo
from csilink.codecs.aligned.codec import AlignedCodec
from csilink.codecs.base import Entry, Library, Model
from csilink.codecs.learned import LearnedModel
from csilink.codecs.manifest import MANIFEST, Manifest
from csilink.codecs.paper import PaperCodec
from csilink.codecs.universal.model import UniversalModel
from csilink.errors import CsilinkError, ModelError, quote
from csilink.panel import Panel

# A manifest names one of these, and never code.
KINDS: dict[str, Callable[[Manifest, Mapping[str, bytes]], LearnedModel]] = {
    "paper": PaperCodec,
    "aligned": AlignedCodec,
    "universal": UniversalModel,
}
_FOLDER = Path(csilink_zoo.__file__).parent


def load_folder(folder: Path) -> LearnedModel:
    """A model whose files match its manifest, and whose tables and networks fit each other."""
    manifest = Manifest.read(folder)
    if manifest.kind not in KINDS:
        raise ModelError(f"{folder} is of the kind {quote(manifest.kind)}, which is unknown here.")
    contents = manifest.contents(folder)
    try:
        model = KINDS[manifest.kind](manifest, contents)
        # The tests run the shipped networks, so that no user waits for one that is not needed.
        if folder.parent != _FOLDER:
            model.check_networks()
    except CsilinkError as error:
        raise ModelError(f"The model {folder} is damaged. {error}") from None
    return model


class Zoo(Library):
    def __init__(self) -> None:
        self._loaded: dict[str, Model] = {}

    def find(self, name: str) -> Model | None:
        if name in self._manifests and name not in self._loaded:
            self._loaded.setdefault(name, load_folder(_FOLDER / name))
        return self._loaded.get(name)

    def entries(self) -> Iterable[Entry]:
        for name, stored in self._manifests.items():
            panel = Panel.of(stored.panel) if stored.panel else None
            yield Entry(name, stored.pairing_id, panel, stored.subbands, learned=True)

    @cached_property
    def _manifests(self) -> dict[str, Manifest]:
        folders = sorted(file.parent for file in _FOLDER.glob(f"*/{MANIFEST}"))
        return {folder.name: Manifest.read(folder) for folder in folders}
