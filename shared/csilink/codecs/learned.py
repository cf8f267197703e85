"""What every model from a folder has in common."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from csilink.codecs.base import Codec, Model
from csilink.codecs.network import Network
from csilink.errors import ModelError
from csilink.formats.manifest import Manifest, unpack_tables
from csilink.panel import Panel

Tables = TypeVar("Tables", bound=NamedTuple)


class LearnedModel(Model):
    learned = True

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        self.manifest, self.contents = manifest, contents
        self.name, self.pairing_id = manifest.name, manifest.pairing_id
        self.panel = Panel.of(manifest.panel) if manifest.panel else None
        self.subbands = manifest.subbands
        self.tables = unpack_tables(contents["tables.npz"])

    def tables_as(self, kind: type[Tables]) -> Tables:
        """The tables that the fields of `kind` name."""
        return kind._make(self.tables[name] for name in kind._fields)


class LearnedCodec(LearnedModel, Codec):
    """An autoencoder for one geometry, to which every string of a legal length is a report."""

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        if manifest.panel is None or manifest.subbands is None:
            raise ModelError(f"A model of the kind {manifest.kind} states its panel and subbands.")
        self.encoder = Network(contents["encoder.onnx"])
        self.decoder = Network(contents["decoder.onnx"])

    def example(self, bits: int) -> str:
        return "0" * (self.report_length("0" * bits, 1) or bits)
