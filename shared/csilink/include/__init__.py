"""The folder of `csilink.h`."""

from pathlib import Path


def get_include() -> str:
    """The folder of `csilink.h`, for a C compiler's `-I`."""
    return str(Path(__file__).parent)
