"""csilink: channels to a few dozen bits at the UE, and those bits to a precoder at the BS."""

from csilink.errors import CsilinkError
from csilink.evaluation.api import evaluate
from csilink.evaluation.sgcs import sgcs
from csilink.formats.reports import Reports
from csilink.formats.steps import load_stream, save_stream
from csilink.link import Decoder, Encoder
from csilink.reading import read_channels

__all__ = [
    "CsilinkError",
    "Decoder",
    "Encoder",
    "Reports",
    "evaluate",
    "load_stream",
    "read_channels",
    "save_stream",
    "sgcs",
]
