"""The `ConvLIF` unit: its settings, and how it spends a budget."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from hybridsnn.errors import InputError, check_choice, check_number, needs_extra
from hybridsnn.simd import LANES
from hybridsnn.units.base import Ladder, Rung, Source, Task, Unit
from hybridsnn.units.conv_lif.blueprint import LAYOUTS, Blueprint
from hybridsnn.units.conv_lif.network import MOST_STEPS, ConvLIFNetwork
from hybridsnn.units.conv_lif.sizing import MOST_EPOCHS, SIZES, largest_affordable, row_effort

_LEE = {
    "layout": "vgg9",
    "maps": 64,
    "steps": 100,
    "epochs": 40,
    "batch": 16,
    "learning_rate": 0.0033,
}
_MOST_FAST_STEPS = 8
_USUAL_EFFORT = {"cpu": 1200.0, "cuda": 120.0}  # for the next two
_USUAL_ROWS, _USUAL_AREA = 45_000, 32 * 32
_USUAL_STEPS = 2000  # of the optimiser; a longer training takes larger batches
_RUNGS = (
    [Rung(1.0, False)],
    [Rung(0.07, False), Rung(0.93, False)],
    [Rung(0.05, False), Rung(0.07, True), Rung(0.88, False)],
)


@dataclass
class ConvLIF(Unit, name="conv-lif"):
    """Convolutions of leaky integrate-and-fire neurons. Only training needs PyTorch.

    Parameters
    ----------
    method : {"fast", "lee"}
        "fast" feeds pixels as currents, and trains by a surrogate gradient with batch
        normalisation. "lee" is Lee et al. (2020): signed Poisson input and their pseudo-derivative.
        With "lee", each "auto" below takes their value, and 40 epochs.
    layout : {"auto", "fitted", "vgg9"}
        "fitted", which "fast" takes for "auto", follows the size of the images.
    maps : "auto" or int
        Feature maps of the first layer, a multiple of 16. Later layers have 2 and 4 times as many.
        "auto" follows the round's budgets, as for the next four.
    steps : "auto" or int
        Time steps: at most 8 for "fast". A child has its parent's.
    epochs : "auto" or int
    batch : "auto" or int
    learning_rate : "auto" or float
        The peak step: for "fast", as a share of a layer's norm.
    """

    runs_on_gpu: ClassVar[bool] = True
    image_encoder: ClassVar[str] = "level"

    method: str = "fast"
    layout: str = "auto"
    maps: int | Literal["auto"] = "auto"
    steps: int | Literal["auto"] = "auto"
    epochs: int | Literal["auto"] = "auto"
    batch: int | Literal["auto"] = "auto"
    learning_rate: float | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("fast", "lee"))
        check_choice("layout", self.layout, LAYOUTS)
        check_number("maps", self.maps, at_most=512, whole=True, also=["auto"])
        if self.maps != "auto" and self.maps % LANES:
            raise InputError(f"maps must be a multiple of {LANES}; got {self.maps}.")
        most_steps = MOST_STEPS if self.method == "lee" else _MOST_FAST_STEPS
        check_number("steps", self.steps, at_most=most_steps, whole=True, also=["auto"])
        for name in "epochs", "batch":
            check_number(name, getattr(self, name), whole=True, also=["auto"])
        check_number("learning_rate", self.learning_rate, also=["auto"])

    def _settled(self) -> ConvLIF:
        """Return the settings with the values that the method gives to "auto"."""
        given = {name: value for name, value in self.get_params().items() if value != "auto"}
        return ConvLIF(**(_LEE if self.method == "lee" else {}) | given)  # type: ignore[arg-type]

    def _blueprints(self, source: Source) -> list[Blueprint]:
        """Return the networks to choose from, cheapest first."""
        if source.layout.height * source.layout.width == 1 and not source.networks:
            raise InputError("ConvLIF needs images.")
        parents = [n.steps for n in source.networks if isinstance(n, ConvLIFNetwork)]
        steady = self.method == "fast" and not parents
        return [
            LAYOUTS[self.layout](
                source.layout,
                bool(parents),
                maps if self.maps == "auto" else self.maps,
                parents[0] if parents else steps if self.steps == "auto" else self.steps,
                steady,
            )
            for steps, maps in SIZES
            if maps == SIZES[0][1] or 2 * maps**2 <= len(source)  # Few rows cannot fill many maps.
        ]

    def ladder(self, source: Source, device: str, seconds: float, rounds: float) -> Ladder:
        area = source.layout.height * source.layout.width
        effort = min(len(source) / _USUAL_ROWS, 1) ** 0.8 * min(area / _USUAL_AREA, 2)
        effort *= _USUAL_EFFORT[device]
        n_rungs = 1 if seconds < 0.2 * effort else int(min(rounds, len(_RUNGS)))
        rungs = _RUNGS[n_rungs - 1]
        own = self._settled()
        if own.epochs != "auto":  # Effort then sizes nothing, and only shares out `max_time`.
            rungs = [Rung(1 / n_rungs, True)] * n_rungs
        return Ladder(rungs, effort, row_effort(own._blueprints(source)[0], device))

    def train(self, task: Task) -> ConvLIFNetwork:
        with needs_extra("torch", "Training ConvLIF"):
            from hybridsnn.units.conv_lif.training.trainer import Course, train

        own, n_rows = self._settled(), len(task.source)
        # A fit that follows the clock may as well plan for the cores that it has.
        speed = min(task.n_jobs, 8) / 2 if task.fill and task.device == "cpu" else 1
        blueprints = own._blueprints(task.source)
        blueprint = largest_affordable(
            blueprints, task.device, speed * task.effort, task.ops, n_rows
        )
        affordable = speed * task.effort / row_effort(blueprint, task.device) / n_rows
        epochs = min(affordable, MOST_EPOCHS) if own.epochs == "auto" else own.epochs
        batch = 2 ** round(math.log2(epochs * n_rows / _USUAL_STEPS))
        least = 256 if task.device == "cuda" and n_rows >= 2048 else 32
        batch = min(max(batch, least), 512) if own.batch == "auto" else own.batch
        course = Course(
            method=own.method,
            epochs=epochs,
            most_epochs=MOST_EPOCHS if task.fill and own.epochs == "auto" else epochs,
            batch=batch,
            learning_rate=None if own.learning_rate == "auto" else own.learning_rate,
        )
        return train(task, blueprint, course)
