"""Each way in which the BS may come to know its UEs: a codec's stream, its own SRS, or a bound."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csilink.adaptation.cqi import wideband_cqi
from csilink.adaptation.sinr import nested_sinr
from csilink.channel.eigen import MAX_RANK
from csilink.channel.observation import Geometry, Observation, observe
from csilink.evaluation.schemes import CodecScheme, SrsScheme
from csilink.formats.header import Header
from csilink.link.csi import Csi
from csilink.link.exact import exact_csi
from csilink.link.loopback import Outlook
from csilink.link.sounding import Sounding
from csilink_sim.drop import Drop
from csilink_sim.settings import RunSettings

_READ_STEPS = 16
_MOST_PILOT_SNR_DB = 100


class Ideal(NamedTuple):
    """Unquantised eigenvectors, none lost: the codecs' input, or else the `true` channel's.

    An `instant` one needs no period and no delay.
    """

    name: str
    true: bool = False
    instant: bool = False

    @property
    def family(self) -> str:
        return self.name

    @property
    def key(self) -> object:
        return self.name


UNQUANTISED = Ideal("unquantised")
Feedback = CodecScheme | SrsScheme | Ideal
# From each UE's noise and interference: what the BS will know once these reports are in, and the
# bits that each UE sends now.
Reporter = Callable[[np.ndarray], tuple[Csi, np.ndarray]]


class Cohort:
    """UEs that join at one step. Their channels, estimates and lost reports serve every scheme."""

    def __init__(
        self, drop: Drop, ues: slice, steps: range, geometry: Geometry, settings: RunSettings
    ) -> None:
        self.ues, self._drop, self._settings, self._steps = ues, drop, settings, steps
        self._rng = np.random.default_rng([settings.seed, drop.number, ues.start, *b"cohort"])
        snr_db = 10 * np.log10(drop.sinr[ues].clip(min=1e-30)) + settings.pilot_db
        self._pilot_snr_db = snr_db.clip(-_MOST_PILOT_SNR_DB, _MOST_PILOT_SNR_DB)
        self._block = drop.served(ues, steps[:_READ_STEPS])
        self.true, self._periods = self._block[:, 0], 0
        self._rank = min(settings.max_rank, *self.true.shape[2:])
        self._outlook = Outlook(self.true.shape, geometry, self._rank)
        links, frequencies, _, tx = self.true.shape
        self._srs = Outlook((links, frequencies, settings.srs_antennas, tx), geometry, MAX_RANK)

    def advance(self, step: int) -> None:
        """On to the next step, at which the UEs may get new estimates."""
        settings, age = self._settings, step - self._steps.start
        if age and not age % _READ_STEPS:
            self._block = self._drop.served(self.ues, self._steps[age : age + _READ_STEPS])
        self.true = np.ascontiguousarray(self._block[:, age % _READ_STEPS])
        if step * settings.step_ms % settings.period_ms:
            return
        self._lost, self._periods = (
            self._rng.random(len(self.true)) < settings.loss,
            self._periods + 1,
        )
        if self._drop.estimates:
            given = self._drop.served(self.ues, range(step, step + 1), self._drop.estimates)
            self._outlook.update(given[:, 0], "auto")
        else:
            self._outlook.update(self._noisy(self._pilot_snr_db), self._pilot_snr_db)
        if self._drop.srs_snr_db is not None:
            self._sounding = self._sound(self._drop.srs_snr_db[self.ues])

    def reporter(self, scheme: Feedback) -> Reporter:
        """The BS's NACKs reach the UEs when it first needs the reports."""
        if isinstance(scheme, Ideal):
            return lambda noise: (_exact(self._seen(scheme), noise), np.zeros(len(noise)))
        if isinstance(scheme, SrsScheme):
            return self._fused(scheme.beside) if scheme.beside else self._srs_alone
        link = scheme.stream(self._outlook, self._settings.late_periods)

        def report(noise: np.ndarray) -> tuple[Csi, np.ndarray]:
            csi, spread_bits = link.step(self._lost, noise)
            due = (self._periods - 1) % scheme.every == 0
            return csi, spread_bits * scheme.every * due

        return report

    def _sound(self, snr_db: np.ndarray) -> Sounding:
        """The BS denoises and predicts its own estimates as a UE does."""
        settings, rows = self._settings, list(range(len(snr_db)))
        if not (since := (self._periods - 1) % settings.srs_every):
            self._srs.update(self._noisy(snr_db)[:, :, : settings.srs_antennas], snr_db)
        (seen,) = self._srs.see(
            rows, [(since * settings.predict + settings.ahead) / settings.srs_every]
        )
        noise = self._drop.snr[self.ues] * 10 ** (-snr_db / 10)
        seen = seen._replace(values=seen.values / noise[:, None, None])
        return Sounding(self._srs.geometry, seen, np.full(len(rows), settings.srs_antennas))

    def _fused(self, scheme: CodecScheme) -> Reporter:
        """As with the SRS alone, a report's CQI is that of the BS's own precoder."""
        alone, cqi = self.reporter(scheme), np.zeros(len(self.true), np.int64)

        def report(noise: np.ndarray) -> tuple[Csi, np.ndarray]:
            csi, bits = alone(noise)
            csi = self._sounding.fuse(csi, scheme.origin)
            assert csi.fresh is not None
            if (arrived := csi.fresh & (bits > 0)).any():
                seen, columns = self._seen(UNQUANTISED), csi.precoders.transpose(0, 3, 1, 2)
                sinr = nested_sinr(seen.channels, seen.edges, columns, noise)
                cqi[arrived] = wideband_cqi(sinr, csi.rank)[arrived]
            return replace(csi, cqi=cqi.copy()), bits

        return report

    def _srs_alone(self, noise: np.ndarray) -> tuple[Csi, np.ndarray]:
        """The UE reports only the rank and the CQI that it finds on the BS's own precoder."""
        seen = self._seen(UNQUANTISED)._replace(
            vectors=self._sounding.seen.vectors[:, : self._rank]
        )
        bits = Header(auto=True, cqi="wideband").width(self._rank, len(seen.edges) - 1)
        return _exact(seen, noise), np.full(len(noise), bits)

    def _seen(self, scheme: Ideal) -> Observation:
        if scheme.true:
            return observe(self.true, self._outlook.geometry, self._rank)
        return self._outlook.see(list(range(len(self.true))), [self._settings.ahead])[0]

    def _noisy(self, snr_db: np.ndarray) -> np.ndarray:
        """The true channels under white noise. One that is all zero stays so."""
        noise = self._rng.standard_normal((*self.true.shape, 2), np.float32).view(np.complex64)
        power = self._drop.snr[self.ues] * 10 ** (-snr_db / 10) * self.true.any(axis=(1, 2, 3))
        return self.true + noise[..., 0] * np.sqrt(power / 2, dtype=np.float32)[:, None, None, None]


def _exact(seen: Observation, noise: np.ndarray) -> Csi:
    scale = (noise**-0.5).astype(np.float32)[:, None, None, None]
    return exact_csi(seen._replace(channels=seen.channels * scale))
