"""From a pairing ID to its codec."""

from . import folder
from .aligned import Aligned
from .auto import Auto
from .codebooks import codebooks
from .panel import Panel
from .paper import Paper
from .universal import Universal


def model(path, panel=None, subbands=None):
    manifest = folder.manifest(path)
    if manifest["kind"] == "universal":
        return Universal(path, manifest, Panel.named(panel), subbands)
    return {"paper": Paper, "aligned": Aligned}[manifest["kind"]](path, manifest)


def find(pairing_id, model):
    """Among a model, `auto` around it, and the codebooks of its geometry."""
    every = [model, Auto(model), *codebooks(model.panel, model.subbands)]
    return {codec.pairing_id: codec for codec in every}[pairing_id]
