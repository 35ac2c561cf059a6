"""Growing a tree: pools of candidates, sample weights, votes, exits and when to stop."""

from hybridsnn.growth.samme import SAMME
from hybridsnn.growth.soft import SoftBoosting

__all__ = ["SAMME", "SoftBoosting"]
