"""Units: the learners that become a tree's nodes."""

from hybridsnn.units.base import Network, Response, Source, Task, Unit
from hybridsnn.units.conv_lif.unit import ConvLIF
from hybridsnn.units.first_spike.mostafa import Mostafa
from hybridsnn.units.first_spike.unit import FirstSpike
from hybridsnn.units.lif.unit import LIF
from hybridsnn.units.stdp.unit import STDP
from hybridsnn.units.tempotron.unit import Tempotron

__all__ = [
    "LIF",
    "STDP",
    "ConvLIF",
    "FirstSpike",
    "Mostafa",
    "Network",
    "Response",
    "Source",
    "Task",
    "Tempotron",
    "Unit",
]
