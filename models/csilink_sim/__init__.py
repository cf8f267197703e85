"""A cell or a network in closed loop: what each kind of feedback buys in throughput.

Only the making of channels needs Sionna.
"""

from csilink_sim.links import Links
from csilink_sim.network import Network
from csilink_sim.results import Simulation
from csilink_sim.run import simulate
from csilink_sim.settings import CellSettings

__all__ = ["CellSettings", "Links", "Network", "Simulation", "simulate"]
