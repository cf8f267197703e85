"""A picture of an array's errors, and of its beams without them and with them."""

import numpy as np
from matplotlib.figure import Figure

from csilink.calibration.fit import Errors
from csilink.calibration.sample import Sample
from csilink.channel.observation import Geometry
from csilink.panel import Panel

_STEPS, _LOWEST_DB, _LINKS = 64, -25, 64


def draw(sample: Sample, errors: Errors, geometry: Geometry) -> Figure:
    """The sample and the errors are in the panel's order, and ports are drawn in the user's."""
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    top, bottom = np.ravel(np.array(figure.subfigures(2)))
    ports = geometry.order or range(geometry.panel.ports)
    values = {
        "Gain (dB)": errors.gains_db,
        "Phase (degrees)": np.degrees(errors.phases),
        "Delay (degrees across the band)": -np.degrees(errors.slopes) * geometry.edges[-1],
    }
    for axes, (title, own) in zip(top.subplots(1, 3), values.items(), strict=True):
        axes.bar(ports, own)
        axes.set(title=title, xlabel="port")
    links = sample.links[:: -(-len(sample.links) // _LINKS)]
    corrected = links * errors.inverse(sample.offsets)
    both, pair = {"As the ports are": links, "Calibrated": corrected}, bottom.subplots(1, 2)
    for axes, (title, some) in zip(pair, both.items(), strict=True):
        pattern = 10 * np.log10(np.maximum(_mean_beam(some, geometry.panel), 1e-9))
        image = axes.imshow(
            pattern.T, vmin=_LOWEST_DB, vmax=0, extent=(-180, 180, -180, 180), aspect="auto"
        )
        axes.set(title=title, xlabel="degrees per column", ylabel="degrees per row")
    bottom.colorbar(image, ax=pair, label="dB, against one plane wave")
    bottom.suptitle("The links' mean power around their strongest beams")
    return figure


def _mean_beam(links: np.ndarray, panel: Panel) -> np.ndarray:
    """(across, up), with each link's strongest beam in the middle."""
    total, steps = 0, (max(_STEPS, 2 * panel.columns), max(_STEPS, 2 * panel.rows))
    for link in links:
        rows = link.reshape(-1, panel.elements)
        beams = np.fft.fft2(
            (rows / np.linalg.norm(rows)).reshape(-1, panel.columns, panel.rows), steps
        )
        power = np.square(abs(beams)).sum(axis=0) / panel.elements
        peak = np.unravel_index(power.argmax(), steps)
        total += np.roll(power, np.floor_divide(steps, 2) - peak, (0, 1))
    return np.asarray(total) / len(links)
