"""Units: the learners that become a tree's nodes."""

from hybridsnn.units.base import Network, Response, Source, Task, Unit
from hybridsnn.units.first_spike.unit import FirstSpike

__all__ = ["FirstSpike", "Network", "Response", "Source", "Task", "Unit"]
