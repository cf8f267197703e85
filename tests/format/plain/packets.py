"""Packets."""

CQI = [None, "wideband", "subband"]


def unpack(packet):
    """The report, and the options that a packet of format 2 has behind it."""
    length = int.from_bytes(packet[:2], "big")
    end = 2 + (length + 7) // 8
    report = "".join(f"{byte:08b}" for byte in packet[2:end])[:length]
    if len(packet) == end:
        return report, {"format": 1}
    if len(packet) != end + 4 or packet[end] != 2:
        raise ValueError("this is no packet of format 1 or 2")
    flags, budget = packet[end + 1], int.from_bytes(packet[end + 2 :], "big")
    rank = {"rank": "auto", "max_rank": flags % 32} if flags & 32 else {"rank": flags % 32}
    return report, {"format": 2, "bits": budget, "cqi": CQI[flags >> 6], **rank}
