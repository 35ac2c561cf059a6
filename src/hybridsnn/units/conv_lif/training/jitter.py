"""Augmenting images on the device that trains on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hybridsnn.arrays import F64
from hybridsnn.spikes import TOP_LEVEL

# At full strength. The first and last are shares of a side.
_SHIFT, _TURN, _STRETCH, _COLOUR, _HOLE = 0.125, 0.26, 0.15, 0.3, 0.45


@dataclass(frozen=True)
class Jitter:
    """Shifts by whole pixels; at a `strength` above 0, also turns, colour changes and a hole."""

    height: int
    width: int
    in_colour: bool
    mirror: bool
    reach: float  # of the shifts, from 0 to 1
    strength: float  # from 0 to 1

    def draw(self, n_rows: int, rng: np.random.Generator) -> F64:
        """Return each row's changes: an affine map, three colour factors, and the hole's centre."""
        u = rng.uniform(-1, 1, (12, n_rows))
        # Turning blurs an image, so most are only shifted.
        turn, x_scale, y_scale = (
            u[:3] * [[_TURN], [_STRETCH], [_STRETCH]] * (u[3] < self.strength - 1)
        )
        x_scale = (1 + x_scale) * np.where(self.mirror & (u[4] < 0), -1, 1)
        sides = np.array([[self.width], [self.height]])
        x, y = np.rint(u[5:7] * (np.rint(self.reach * _SHIFT * sides) + 0.499)) * 2 / sides
        affine = x_scale, -turn * x_scale, turn, 1 + y_scale, x, y
        return np.column_stack([*affine, *(u[7:10] * _COLOUR * self.strength), *u[10:]])

    def __call__(self, levels: Tensor, draws: Tensor) -> Tensor:
        """Change uint8 (rows, height, width, channels) as `draw` said."""
        draws, on = draws.float()[:, None, None], levels.device
        xs = torch.linspace(1 / self.width - 1, 1 - 1 / self.width, self.width, device=on)[:, None]
        ys = torch.linspace(1 / self.height - 1, 1 - 1 / self.height, self.height, device=on)[
            :, None, None
        ]
        grid = torch.addcmul(
            torch.addcmul(draws[..., 4:6], draws[..., 0:2], xs), draws[..., 2:4], ys
        )
        images = functional.grid_sample(
            levels.permute(0, 3, 1, 2).float(), grid, padding_mode="reflection", align_corners=False
        ).permute(0, 2, 3, 1)
        if self.strength:
            mean = images.mean((1, 2), keepdim=True)
            if self.in_colour:
                saturation, contrast, brightness = draws[..., 6:9].split(1, -1)  # type: ignore[no-untyped-call]
                images = images.lerp(images.mean(3, keepdim=True), saturation).lerp(mean, contrast)
                images *= 1 + brightness
            hole = _HOLE * self.strength * (1 if self.in_colour else 0.5)
            hidden = ((xs - draws[..., 9:10]).abs() < hole) & ((ys - draws[..., 10:]).abs() < hole)
            images = torch.where(hidden, mean, images)
        return images.add_(0.5).clamp_(0, TOP_LEVEL).to(torch.uint8)
