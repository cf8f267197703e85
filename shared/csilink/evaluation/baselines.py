"""What stands beside every result."""

from collections.abc import Sequence

from csilink.codecs.codebooks.names import codebook_names
from csilink.evaluation.run import Setup
from csilink.evaluation.schemes import CodecScheme, Scheme
from csilink.registry import load_codec


def baselines(setup: Setup, effort: int, present: Sequence[Scheme]) -> list[Scheme]:
    """The one-beam floor and each standard eType II at its full length, unless already present."""
    names = codebook_names(setup.panel, setup.subbands)
    codecs = [load_codec(name) for name in names if name.startswith(("beam", "etype2"))]
    fitting = [codec for codec in codecs if setup.rank <= codec.max_rank]
    schemes = [CodecScheme(codec, codec.budget(setup.rank).most, effort) for codec in fitting]
    return [scheme for scheme in schemes if scheme not in present]
