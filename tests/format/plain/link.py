"""Reports as JSON gives them, to each one's precoder, rank and CQIs."""

import numpy as np

from .coder import lg
from .fixed import Aligned, Paper
from .folders import Folder, pairing_id, panel_sides
from .stream import Ue
from .universal import Universal


class Reader:
    """For one model's folder, and the geometry of some reports."""

    def __init__(self, path, reports):
        self.folder = folder = Folder(path)
        self.id, kind = folder.pairing_id(), folder.manifest["kind"]
        panel = folder.manifest["panel"] or reports["panel"]
        self.subbands = folder.manifest["subbands"] or reports["subbands"]
        self.ports = np.prod(panel_sides(panel))
        if kind == "universal":
            self.id = pairing_id(f"{self.id} on {panel}, {self.subbands} subbands")
            self.codec = Universal(folder, panel, self.subbands)
        else:
            self.codec = {"aligned": Aligned, "paper": Paper}[kind](folder)

    def read(self, reports):
        assert reports["pairing_id"] == self.id
        read = [
            self.report(reports, which, self.codec.decode)
            for which in range(len(reports["reports"]))
        ]
        return stacked(read, reports)

    def report(self, reports, which, decode):
        """Columns (layer, subband, port), the rank, the CQI, and each subband's."""
        bits, rank = (
            reports["reports"][which],
            np.broadcast_to(caps(reports), len(reports["reports"]))[which],
        )
        if not bits:
            return self.nothing()
        if reports["rank"] == "auto":
            width = lg(int(rank))
            rank, bits = int(bits[:width] or "0", 2) + 1, bits[width:]
        cqi, offsets = 0, np.zeros(self.subbands, int)
        if reports.get("cqi"):
            cqi, bits = int(bits[:4], 2), bits[4:]
        if reports.get("cqi") == "subband":
            for subband in range(self.subbands):
                offsets[subband], bits = (0, 1, 2, -1)[int(bits[:2], 2)], bits[2:]
        return decode(bits, int(rank)), rank, cqi, (cqi + offsets).clip(0, 15)

    def nothing(self):
        return np.zeros((0, self.subbands, self.ports)), 0, 0, np.zeros(self.subbands, int)


class StreamReader(Reader):
    def __init__(self, path, first):
        super().__init__(path, first)
        digest = self.folder.manifest["files"]["stream.npz"]
        self.stream_id = pairing_id(f"streams of {self.id} by {digest}")
        self.tables = self.codec.generate(self.folder.tables("stream.npz"))
        self.held, self.layers = [self.nothing() for _ in first["reports"]], 0

    def read(self, reports, lost=()):
        """`lost` has the UEs' numbers. Afterwards `ues` say what kind each report was."""
        slot = reports["stream"]
        assert (reports["pairing_id"], slot["codec_id"]) == (self.stream_id, self.id)
        if slot["layers"] > self.layers:
            self.layers = slot["layers"]
            self.ues = [Ue(self.codec, self.tables, self.layers) for _ in self.held]
        step = slot["step"]
        restarts = step == 0 or (slot["refresh"] is not None and step % slot["refresh"] == 0)
        for which, ue in enumerate(self.ues):
            ue.kind, ue.age = "lost" if which in lost else "idle", None
            if which not in lost:
                read = self.report(
                    reports, which, lambda *own, ue=ue: ue.read(*own, step, restarts)
                )
                if read[0] is not None:
                    self.held[which] = read
        return stacked(self.held, reports)


def caps(reports):
    return reports["max_rank" if reports["rank"] == "auto" else "rank"]


def stacked(read, reports):
    """Precoders are (report, subband, port, layer)."""
    columns, ranks, cqi, subband_cqi = zip(*read, strict=True)
    layers = max(np.max(caps(reports)), *ranks)
    filled = np.array([np.pad(own, [(0, layers - len(own)), (0, 0), (0, 0)]) for own in columns])
    if reports.get("ports"):
        filled = filled[..., np.argsort(reports["ports"])]
    return {
        "precoders": filled.transpose(0, 2, 3, 1),
        "rank": np.array(ranks),
        "cqi": np.array(cqi),
        "subband_cqi": np.array(subband_cqi),
    }
