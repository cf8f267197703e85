"""What every trained codec has in common."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from csilink.codecs.base import Codec
from csilink.codecs.network import Network
from csilink.formats.manifest import Manifest, unpack_tables
from csilink.panel import Panel

Tables = TypeVar("Tables", bound=NamedTuple)


class LearnedCodec(Codec):
    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        self.manifest, self.contents = manifest, contents
        self.name, self.pairing_id = manifest.name, manifest.pairing_id
        self.panel, self.subbands = Panel.parse(manifest.panel), manifest.subbands
        self.tables = unpack_tables(contents["tables.npz"])
        self.encoder = Network(contents["encoder.onnx"])
        self.decoder = Network(contents["decoder.onnx"])

    def tables_as(self, kind: type[Tables]) -> Tables:
        """The tables that the fields of `kind` name."""
        return kind._make(self.tables[name] for name in kind._fields)
