"""What a decision costs: operations, size and estimated energy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from hybridsnn.errors import check_choice


class Counts(NamedTuple):
    """Work done. Each field is one number, or an array with a number for each row."""

    synaptic_ops: Any = 0  # one spike reaching one non-zero synapse
    macs: Any = 0  # multiply-accumulates outside the spiking layers
    neuron_updates: Any = 0
    spikes: Any = 0
    timed_ops: Any = 0  # the synaptic operations in which a processor multiplies by a spike time

    @property
    def ops(self) -> Any:
        """Synaptic operations plus MACs: the figure that `max_ops` limits."""
        return self.synaptic_ops + self.macs


class Chip(NamedTuple):
    """Joules per operation on some hardware, and where the figures come from."""

    accumulate: float
    timed: float
    mac: float
    source: str


_MAC_45NM = 4.6e-12
_GPU = 1 / 56e9


def _spiking_chip(per_event: float, source: str) -> Chip:
    """A spiking chip gets spike times for free, and leaves MACs to a 45 nm front end."""
    return Chip(per_event, per_event, _MAC_45NM, source)


CHIPS = {
    "45nm": Chip(0.9e-12, _MAC_45NM, _MAC_45NM, "Horowitz 2014, 32-bit float"),
    "truenorth": _spiking_chip(26e-12, "Merolla et al. 2014, typical load"),
    "truenorth-best": _spiking_chip(2.5e-12, "Shen et al. 2021, 400 GSOPS/W"),
    "loihi": _spiking_chip(23.6e-12, "Davies et al. 2018"),
    "spinnaker": _spiking_chip(43e-9, "Sharp et al. 2012"),
    "spinnaker2": _spiking_chip(10e-12, "Hoppner et al. 2021"),
    "gpu": Chip(_GPU, _GPU, _GPU, "Shen et al. 2021, 56 GFLOPS/W"),
    "cpu": Chip(42.9e-12, 42.9e-12, 42.9e-12, "Shen et al. 2021, Xeon Platinum 9282"),
}

# For TrueNorth the paper reads operations per decision as a rate, and multiplies by 5,000 ms.
PAPER_SECONDS = 5.0
PAPER_JOULES = {
    "gpu": CHIPS["gpu"].mac,
    "cpu": CHIPS["cpu"].mac,
    "truenorth": CHIPS["truenorth-best"].accumulate * PAPER_SECONDS,
}


@dataclass(frozen=True)
class Cost:
    """Means per decision, counted while running, with the model's size."""

    synaptic_ops: float
    macs: float
    neuron_updates: float
    spikes: float
    timed_ops: float
    worst_case: Counts  # for any input: every neuron fires and no exit is taken
    parameters: int  # non-zero weights
    bytes: int  # of the stored arrays
    dense_weights: int  # zero or not, without biases

    @property
    def ops(self) -> float:
        """Synaptic operations plus MACs: the figure that `max_ops` limits."""
        return self.synaptic_ops + self.macs

    def energy(self, chip: str = "45nm") -> float:
        """Estimate the joules per decision on one of `CHIPS`.

        Memory traffic, neuron updates and idle power are left out.
        """
        check_choice("chip", chip, CHIPS)
        prices = CHIPS[chip]
        return (
            (self.synaptic_ops - self.timed_ops) * prices.accumulate
            + self.timed_ops * prices.timed
            + self.macs * prices.mac
        )

    def paper_energy(self, hardware: str = "truenorth") -> float:
        """Return joules by the formula of Shen et al.: one operation per weight, used or not."""
        check_choice("hardware", hardware, PAPER_JOULES)
        return self.dense_weights * PAPER_JOULES[hardware]

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as plain numbers, for JSON."""
        return {"ops": self.ops, **vars(self), "worst_case": self.worst_case._asdict()}
