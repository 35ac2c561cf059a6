"""The shape of one layer, which planning, training and every kernel share."""

from __future__ import annotations

from typing import NamedTuple


class Geometry(NamedTuple):
    """A convolution of stride 1, its neurons, and the summing of their spikes in squares.

    A dense layer has the size of its input and no padding. Neurons in a last row or column that
    fills no square do not exist.
    """

    height: int  # of the input, like the next two
    width: int
    depth: int
    rows: int  # of the filter, like the next
    columns: int
    padding: int
    maps: int
    pool: int

    @property
    def fan_in(self) -> int:
        """The weights of one filter."""
        return self.rows * self.columns * self.depth

    @property
    def output(self) -> tuple[int, int, int]:
        """(height, width, maps) after pooling."""
        height = self.height + 2 * self.padding - self.rows + 1
        width = self.width + 2 * self.padding - self.columns + 1
        return height // self.pool, width // self.pool, self.maps

    @property
    def neurons(self) -> int:
        """The number of neurons."""
        height, width, maps = self.output
        return height * width * maps * self.pool**2
