"""A 95% interval holds the true gain about that often, however the file is ordered."""

import numpy as np
import pytest

from csilink.evaluation.run import Scores
from csilink.evaluation.tally import Tally

ORDERS = {
    "independent links": lambda rng: rng.normal(size=600),
    "three links": lambda rng: rng.normal(size=3),
    "site by site": lambda rng: rng.normal(size=30).repeat(20) + rng.normal(size=600),
    "six sites": lambda rng: rng.normal(size=6).repeat(100) + rng.normal(size=600),
    "14 symbols of each link": lambda rng: rng.normal(size=100).repeat(14),
}


def gain(differences):
    """Of a scheme whose true gain is 20%."""
    sgcs = np.stack([0.6 + 0.01 * differences, np.full(len(differences), 0.5)])[..., None]
    tally = Tally(2, 1, len(differences))
    for first in range(0, len(differences), 256):
        some = sgcs[:, first : first + 256]
        tally.add(Scores(first, some, np.ones(some.shape[:2]), None, None))
    return np.array(tally.gain(0, 1)) / 100


@pytest.mark.parametrize("order", ORDERS)
def test_the_interval_covers_the_true_gain(rng, order):
    gains, margins = np.transpose([gain(ORDERS[order](rng)) for _ in range(300)])
    assert 0.92 < np.mean(abs(gains - 0.2) < margins) < 0.995


def test_a_file_that_repeats_its_links_has_an_interval_of_some_width(rng):
    # Twenty passes make equal batches.
    differences = np.tile(rng.normal(size=25), 20)
    assert gain(differences)[1] == pytest.approx(1.96 * 0.02 * differences.std() / 500**0.5, 0.01)
