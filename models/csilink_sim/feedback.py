"""Each way in which the BS may come to know its UEs: a codec's stream, or a bound on them all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csilink.channel.observation import Observation
from csilink.evaluation.schemes import CodecScheme
from csilink.link.csi import Csi
from csilink.link.exact import exact_csi
from csilink.link.loopback import Outlook
from csilink_sim.settings import RunSettings

# From the true channels at unit noise, and the UEs whose reports will not arrive: what the BS will
# know once these reports are in, and each UE's bits a period.
Reporter = Callable[[Observation, np.ndarray], tuple[Csi, np.ndarray]]


class Ideal(NamedTuple):
    """Unquantised eigenvectors, none lost: the codecs' input, or else the `true` channel's.

    An `instant` one needs no period and no delay.
    """

    name: str
    true: bool = False
    instant: bool = False


def reporter(scheme: CodecScheme | Ideal, outlook: Outlook, settings: RunSettings) -> Reporter:
    """The BS's NACKs reach the UEs when it first needs the reports."""
    if isinstance(scheme, CodecScheme):
        link = scheme.stream(outlook, settings.late_periods)
        return lambda _, lost: link.step(lost)
    rows, free = list(range(outlook.shape[0])), np.zeros(outlook.shape[0])
    if scheme.true:
        return lambda true, _: (exact_csi(true), free)
    return lambda *_: (exact_csi(outlook.see(rows, [settings.ahead])[0]), free)
