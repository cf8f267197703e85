"""A set of reports: rank and CQI in front of each body, and the user's port order."""

import numpy as np

from . import calibration
from .fields import Fields, lg

OFFSETS = np.array([0, 1, 2, -1])


def option(reports, name, number):
    value = reports[name]
    return value[number] if isinstance(value, list) else value


def blank(reports, subbands, ports, held=()):
    """What is read of empty reports, with room for the ranks that a stream has `held`."""
    layers = np.max([*np.ravel(reports.get("max_rank") or reports["rank"]), *held])
    count, cqi = len(reports["reports"]), reports.get("cqi")
    return {
        "precoders": np.zeros((count, subbands, ports, layers), complex),
        "rank": np.zeros(count, int) + (0 if reports["rank"] == "auto" else reports["rank"]),
        "cqi": np.zeros(count, int) if cqi else None,
        "quality": np.full(count, np.nan) if reports.get("monitor") else None,
        "subband_cqi": np.zeros((count, subbands), int) if cqi == "subband" else None,
    }


def split(reports, number, subbands):
    """A report's rank and CQIs, and its body."""
    fields, found = Fields(reports["reports"][number]), {"rank": option(reports, "rank", number)}
    if found["rank"] == "auto":
        found["rank"] = 1 + fields.take(lg(option(reports, "max_rank", number)))
    if reports.get("cqi"):
        found["cqi"] = fields.take(4)
    if reports.get("cqi") == "subband":
        found["subband_cqi"] = np.clip(found["cqi"] + OFFSETS[fields.several(subbands, 2)], 0, 15)
    if reports.get("monitor"):
        found["quality"] = 1 - ((fields.take(4) + 0.5) / 16) ** 1.5
    return found, fields.rest


def enter(result, reports, number, found, precoder, calibrations=()):
    for name, value in found.items():
        result[name][number] = value
    ports = reports.get("ports") or slice(None)
    result["precoders"][number][:, ports, : found["rank"]] = precoder
    if "calibration" in reports:
        (named,) = [one for one in calibrations if calibration.id_of(one) == reports["calibration"]]
        calibration.restore(named, result["precoders"][number][..., : found["rank"]])


def read(codec, reports, calibrations=()):
    result = blank(reports, codec.subbands, codec.panel.ports)
    for number, report in enumerate(reports["reports"]):
        if report:
            found, body = split(reports, number, codec.subbands)
            enter(result, reports, number, found, codec.read(body, found["rank"]), calibrations)
    return result
