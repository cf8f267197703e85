"""What every model from a folder has in common."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from csilink.codecs.base import ArrayCodec, Model
from csilink.codecs.checks import Shape, require_network
from csilink.codecs.manifest import Manifest, unpack_tables
from csilink.codecs.network import OnnxNetwork
from csilink.errors import ModelError
from csilink.panel import Panel

Tables = TypeVar("Tables", bound=NamedTuple)


class LearnedModel(Model):
    """A subclass checks its tables and parameters as it is made, with `csilink.codecs.checks`."""

    learned = True

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        self.manifest, self.contents = manifest, contents
        self.name, self.pairing_id = manifest.name, manifest.pairing_id
        self.panel = Panel.of(manifest.panel) if manifest.panel else None
        self.subbands = manifest.subbands
        self.tables = unpack_tables(self._file("tables.npz"))
        self._networks: list[tuple[OnnxNetwork, str, Shape, Shape, float]] = []

    def tables_as(self, kind: type[Tables]) -> Tables:
        """The tables that the fields of `kind` name."""
        return kind._make(self.tables[name] for name in kind._fields)

    def network(
        self, name: str, inputs: Shape, outputs: Shape, limit: float = math.inf
    ) -> OnnxNetwork:
        """The network of a file, with what `check_networks` holds it to for each report."""
        self._networks.append((OnnxNetwork(self._file(name)), name, inputs, outputs, limit))
        return self._networks[-1][0]

    def check_networks(self) -> None:
        """Run each once. Until then, a network that is not needed is never started."""
        for expected in self._networks:
            require_network(*expected)

    def _file(self, name: str) -> bytes:
        if name not in self.contents:
            raise ModelError(f"It lacks the file {name}.")
        return self.contents[name]


class LearnedCodec(LearnedModel, ArrayCodec):
    """A model of one geometry."""

    def __init__(self, manifest: Manifest, contents: Mapping[str, bytes]) -> None:
        super().__init__(manifest, contents)
        if not (manifest.panel and manifest.subbands):
            raise ModelError(f"A model of the kind {manifest.kind} states its panel and subbands.")
