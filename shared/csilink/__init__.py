"""csilink: channels to a few dozen bits at the UE, and those bits to a precoder at the BS."""

from csilink.errors import CsilinkError
from csilink.link import Decoder, Encoder, sgcs
from csilink.reading import read_channels
from csilink.reports import Reports

__all__ = ["CsilinkError", "Decoder", "Encoder", "Reports", "read_channels", "sgcs"]
