"""Arrays whose ports each have their own gain, phase and delay."""

import numpy as np

from csilink import Decoder, Encoder, sgcs


def responses(frequencies, ports, seed=0, degrees=180, gain_db=1, slope=0.14):
    """(frequency, 1, tx). A slope of 0.14 is 30 ns, on frequencies 720 kHz apart."""
    phases, gains, slopes = np.random.default_rng(seed).normal(size=(3, ports))
    angles = np.radians(degrees) * phases + slope * slopes * np.arange(frequencies)[:, None, None]
    return (10 ** (gain_db * gains / 20) * np.exp(1j * angles)).astype(np.complex64)


def spoilt(channels, **errors):
    return channels * responses(*channels.shape[-3::2], **errors)


def score(channels, panel, calibration=None, model=None, truth=None, **options):
    options.setdefault("bits", None if model else 64)
    reports = Encoder.load(model, panel, calibration).encode(channels, **options)
    precoders = Decoder.load(calibration=calibration).decode(reports)
    return sgcs(channels if truth is None else truth, precoders).mean()
