"""A model folder: `manifest.json`, and the ONNX files and tables that it vouches for."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from csilink.codecs.base import pairing_id
from csilink.errors import ModelError, explain
from csilink.formats.files import atomic_write

MANIFEST = "manifest.json"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class Manifest(BaseModel):
    """`files` holds each file's SHA-256; `training` is a record, and decides nothing."""

    format: Literal[1] = 1
    name: Name
    pairing_id: str = ""
    kind: Literal["paper", "aligned"]
    panel: str
    port_order: str
    subbands: int
    parameters: dict[str, Any]
    files: dict[Name, str] = {}
    training: dict[str, Any] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            manifest = cls.model_validate_json((folder / MANIFEST).read_bytes())
        except OSError as error:
            raise ModelError(f"{folder} is not a model: {MANIFEST}: {error.strerror}.") from None
        except ValidationError as error:
            raise ModelError(f"The manifest of {folder} is damaged: {explain(error)}.") from None
        if manifest.pairing_id != manifest._hash():
            raise ModelError(f"The manifest of {folder} was edited: its pairing ID does not match.")
        return manifest

    def write(self, folder: Path, contents: Mapping[str, bytes]) -> None:
        """Store the files, then the manifest that makes the folder a model."""
        self.files = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
        self.pairing_id = self._hash()
        text = self.model_dump_json(indent=2) + "\n"
        for name, content in {**contents, MANIFEST: text.encode()}.items():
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
        return pairing_id(self.model_dump_json(exclude={"name", "pairing_id", "training"}))


def pack_tables(tables: Mapping[str, np.ndarray]) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, allow_pickle=False, **tables)
    return stream.getvalue()


def unpack_tables(content: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(content)) as stored:
        return dict(stored)
