"""One cell in closed loop: what each kind of feedback buys in throughput.

Importing this needs no Sionna. Running a cell does.
"""

from csilink_sim.links import Links
from csilink_sim.results import Simulation
from csilink_sim.run import simulate
from csilink_sim.settings import CellSettings

__all__ = ["CellSettings", "Links", "Simulation", "simulate"]
