"""A model folder: `manifest.json`, and the ONNX files and tables that it vouches for."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from csilink.codecs.base import pairing_id
from csilink.errors import ModelError, explain
from csilink.formats.files import atomic_write

MANIFEST = "manifest.json"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
# What the pairing ID of format 1 covers, in the order that it is hashed in.
_FORMAT_1 = ("format", "kind", "panel", "port_order", "subbands", "parameters", "files")


class Manifest(BaseModel):
    """`files` holds each file's SHA-256; `training` is a record, and decides nothing.

    Since format 2, `panel` and `subbands` are None for a model that takes any, and `unpaired`
    names the files and parameters that leave a single report's meaning, and so the ID, alone.
    """

    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = 2
    name: Name
    pairing_id: str = ""
    kind: Name
    panel: str | None = None
    port_order: str | None = None
    subbands: Annotated[int, Field(ge=1)] | None = None
    parameters: dict[str, Any]
    files: dict[Name, str] = {}
    unpaired: list[str] = []
    training: dict[str, Any] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            text = (folder / MANIFEST).read_text("utf-8-sig", "replace")
            manifest = cls.model_validate_json(text)
        except OSError as error:
            raise ModelError(f"{folder} is not a model: {MANIFEST}: {error.strerror}.") from None
        except ValidationError as error:
            raise ModelError(
                f"The manifest of {folder} cannot be read: {explain(error)}."
            ) from None
        if manifest.pairing_id != manifest._hash() or (manifest.format == 1 and manifest.unpaired):
            raise ModelError(f"The manifest of {folder} was edited: its pairing ID does not match.")
        return manifest

    def write(self, folder: Path, contents: Mapping[str, bytes]) -> None:
        """Store the files, then the manifest that makes the folder a model."""
        self.files = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
        self.pairing_id = self._hash()
        text = self.model_dump_json(indent=2, exclude=None if self.unpaired else {"unpaired"})
        for name, content in {**contents, MANIFEST: f"{text}\n".encode()}.items():
            with atomic_write(folder / name) as stream:
                stream.write(content)

    def contents(self, folder: Path) -> dict[str, bytes]:
        """The model's files, each checked against its hash."""
        contents = {}
        for name, digest in self.files.items():
            try:
                contents[name] = (folder / name).read_bytes()
            except OSError as error:
                raise ModelError(f"{folder / name}: {error.strerror}.") from None
            if hashlib.sha256(contents[name]).hexdigest() != digest:
                raise ModelError(f"{folder / name} does not match the hash in its manifest.")
        return contents

    def _hash(self) -> str:
        """Each format spells out what it covers, so that a new field changes no stored ID."""
        if self.format == 1:
            return pairing_id(to_json({name: getattr(self, name) for name in _FORMAT_1}).decode())
        paired = [
            {name: value for name, value in section.items() if name not in self.unpaired}
            for section in (self.parameters, self.files)
        ]
        meaning = [self.format, self.kind, self.panel, self.subbands, *paired]
        return pairing_id(json.dumps(meaning, sort_keys=True, separators=(",", ":")))


def pack_tables(tables: Mapping[str, np.ndarray]) -> bytes:
    stream = io.BytesIO()
    arrays: dict[str, Any] = dict(tables)
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def unpack_tables(content: bytes) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(content)) as stored:
            # Kernels read along the last axis, and a file may hold Fortran order.
            return {name: np.asarray(stored[name], order="C") for name in stored}
    except Exception as error:  # Of NumPy, zipfile or zlib, by where the damage is.
        raise ModelError(f"Its tables cannot be read: {type(error).__name__}.") from None
