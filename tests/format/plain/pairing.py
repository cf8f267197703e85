"""Pairing IDs."""

import hashlib
import json


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def of_folder(manifest):
    if manifest["format"] == 1:
        fields = ("format", "kind", "panel", "port_order", "subbands", "parameters", "files")
        paired = {k: manifest[k] for k in fields}
        return digest(json.dumps(paired, separators=(",", ":"), ensure_ascii=False))
    paired = [manifest[k] for k in ("format", "kind", "panel", "subbands")] + [
        {k: v for k, v in manifest[field].items() if k not in manifest.get("unpaired", [])}
        for field in ("parameters", "files")
    ]
    return digest(json.dumps(paired, separators=(",", ":"), sort_keys=True))


def of_codebook(name):
    return digest(f"codebook, format 1: {name}")


def of_auto(inner):
    return digest(f"auto, format 1: {inner}")


def on_geometry(model, panel, subbands):
    return digest(f"{model} on {panel}, {subbands} subbands")


def of_streams(single, file_hash, former):
    return digest(f"streams of {single} by {file_hash}" + ("" if former else ", settled at 16"))
