"""The other shipped models, timed as `codecs` times the default one."""

from benchmarks.codecs import BATCH, Case, against_textbook, textbook_cases
from benchmarks.timing import CORES, channels, pinned
from csilink import Decoder, Encoder

MODELS = ("paper", "type1-8x4", "etype2-c1-8x4", "etype2-c6-8x4")


def run() -> None:
    with pinned(CORES[0]):
        encoding, decoding = textbook_cases(some := channels(BATCH))
        for model in MODELS:
            encode = Encoder.load(model).encode
            encoding[f"`{model}`"] = Case.of(encode, some)
            decoding[f"`{model}`"] = Case.of(Decoder.load(model).decode, encode(some))
        against_textbook("Encode", encoding)
        against_textbook("Decode", decoding)
