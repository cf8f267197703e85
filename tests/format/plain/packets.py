"""Packets."""

CQI = [None, "wideband", "subband"]


def unpack(packet):
    """The report, and the options that a packet of format 2 has behind it."""
    length = int.from_bytes(packet[:2], "big")
    end = 2 + (length + 7) // 8
    report = "".join(f"{byte:08b}" for byte in packet[2:end])[:length]
    if len(packet) == end:
        return report, {"format": 1}
    if len(packet) != end + 4 or packet[end] not in (2, 3):
        raise ValueError("this is no packet of format 1 to 3")
    flags, budget = packet[end + 1], int.from_bytes(packet[end + 2 :], "big")
    rank = {"rank": "auto", "max_rank": flags % 32} if flags & 32 else {"rank": flags % 32}
    monitor = {"monitor": True} if packet[end] == 3 else {}
    return report, {
        "format": packet[end],
        "bits": budget,
        "cqi": CQI[flags >> 6],
        **rank,
        **monitor,
    }
