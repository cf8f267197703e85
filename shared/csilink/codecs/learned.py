"""What every trained codec has in common."""

from collections.abc import Mapping

from csilink.codecs.base import Codec
from csilink.manifest import Manifest, unpack_tables
from csilink.network import Network
from csilink.panel import Panel


class LearnedCodec(Codec):
    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        self.manifest, self.contents = manifest, contents
        self.name, self.pairing_id = manifest.name, manifest.pairing_id
        self.panel, self.subbands = Panel.parse(manifest.panel), manifest.subbands
        self.tables = unpack_tables(contents["tables.npz"])
        self.encoder = Network(contents["encoder.onnx"])
        self.decoder = Network(contents["decoder.onnx"])
