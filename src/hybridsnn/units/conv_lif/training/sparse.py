"""A 3x3 convolution of spikes on the CPU. Two of its three products skip the silent inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hybridsnn import simd
from hybridsnn.arrays import F32, I8, I32, Array, aligned_zeros, read_only
from hybridsnn.jit import kernel, subroutine
from hybridsnn.simd import LANES, Vector, load, multiply_add, store
from hybridsnn.units.conv_lif import cpu
from hybridsnn.units.conv_lif.geometry import Geometry
from hybridsnn.units.conv_lif.training.neurons_cpu import as_array

_BLOCK = 256  # places whose errors, for a tile of maps, stay in the nearest cache


@subroutine
def _list_by_channel(x: I8, first: int, last: int, places: I32, values: F32, counts: I32) -> None:
    """List the spikes of some places. These count through all maps, each with a border of one."""
    _, height, width, depth = x.shape
    channels, kept = np.empty(depth + LANES, np.int32), np.empty(depth + LANES, np.float32)
    for channel in range(depth):
        counts[channel] = 0
    for place in range(first, last):
        line, z = divmod(place, width + 1)
        image, y = divmod(line, height + 1)
        if y == 0 or z == 0:
            continue
        origin, n = ((image * height + y - 1) * width + z - 1) * depth, 0
        for channel in range(0, depth, LANES):
            n += simd.pack_nonzero(x, origin + channel, channel, kept, channels, n)
        for k in range(np.uint64(n)):
            own = np.uint32(channels[k])
            at = np.uint32(counts[own])
            places[own, at], values[own, at], counts[own] = place - first, kept[k], at + 1


@subroutine
def _add_tile(
    zero: Vector,
    errors: Array,
    first: int,
    m: int,
    near: F32,
    places: I32,
    values: F32,
    counts: I32,
    out: F32,
) -> None:
    """Add a block's products for some maps. `out` is (tiles, depth, 3, 3, lanes)."""
    (n_images, height, width, maps), lanes = errors.shape, simd.length(zero)
    line, z = divmod(first - width - 2, width + 1)
    image, y = divmod(line, height + 1)
    for place in range(_BLOCK + 2 * width + 4):
        inside = 0 <= image < n_images and y > 0 and z > 0
        at = ((image * height + y - 1) * width + z - 1) * maps + m
        store(near, place * lanes, load(errors, at, zero) if inside else zero)
        z += 1
        if z > width:
            image, y, z = (image + 1, 0, 0) if y == height else (image, y + 1, 0)
    down = (width + 1) * lanes
    for channel in range(np.uint64(len(counts))):
        a = b = c = d = e = f = g = h = i = zero
        for k in range(np.uint64(counts[channel])):
            top, value = places[channel, k] * lanes, values[channel, k]
            middle, bottom = top + down, top + 2 * down
            a = multiply_add(load(near, bottom + 2 * lanes, zero), value, a)
            b = multiply_add(load(near, bottom + lanes, zero), value, b)
            c = multiply_add(load(near, bottom, zero), value, c)
            d = multiply_add(load(near, middle + 2 * lanes, zero), value, d)
            e = multiply_add(load(near, middle + lanes, zero), value, e)
            f = multiply_add(load(near, middle, zero), value, f)
            g = multiply_add(load(near, top + 2 * lanes, zero), value, g)
            h = multiply_add(load(near, top + lanes, zero), value, h)
            i = multiply_add(load(near, top, zero), value, i)
        at = (m * len(counts) + np.intp(channel) * lanes) * 9
        for sums in a, b, c, d, e, f, g, h, i:
            store(out, at, load(out, at, zero) + sums)
            at += lanes


@kernel
def _add_weight_gradients(x: I8, errors: Array, near: F32, out: F32) -> None:
    n_images, height, width, depth = x.shape
    # The odd length keeps the channels' lists from sharing the same few lines of the cache.
    places, values = (
        np.empty((depth, _BLOCK + 17), np.int32),
        np.empty((depth, _BLOCK + 17), np.float32),
    )
    counts, n_places = np.empty(depth, np.int32), n_images * (height + 1) * (width + 1)
    for first in range(0, n_places, _BLOCK):
        _list_by_channel(x, first, min(first + _BLOCK, n_places), places, values, counts)
        for m in range(0, errors.shape[3], out.shape[4]):
            if out.shape[4] == 32:
                _add_tile(simd.zeros(32), errors, first, m, near, places, values, counts, out)
            else:
                _add_tile(simd.zeros(16), errors, first, m, near, places, values, counts, out)


def rounded(weights: Tensor, g: Geometry) -> cpu.Synapses:
    """Return the weights as the frozen layer would hold them, but without pooling."""
    scale = weights.abs().amax(1, keepdim=True).clamp_(min=1e-30) / 127
    whole = (weights / scale).round_().to(torch.int8).T.numpy()
    own = read_only(scale.numpy().ravel())
    return cpu.place(g._replace(pool=1), whole, own, own, 0, 0)


class SparseConvolution(torch.autograd.Function):
    """As `learner.convolve`, for counts of spikes. The forward pass has the rounded weights."""

    @staticmethod
    def forward(context: Any, x: Tensor, weights: Tensor, layer: cpu.Synapses) -> Tensor:
        counts, out = x.flatten(0, 1).to(torch.int8), x.new_empty((*x.shape[:4], len(weights)))
        cpu.convolve(layer, read_only(counts.flatten(1).numpy()), as_array(out.flatten(0, 1)))
        context.save_for_backward(counts, weights)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (counts, weights), errors = context.saved_tensors, gradients[0].flatten(0, 1).contiguous()
        (*_, width, depth), maps = counts.shape, len(weights)
        lanes = min(maps & -maps, 32)
        sums = aligned_zeros((maps // lanes, depth, 3, 3, lanes))
        near = aligned_zeros(((_BLOCK + 2 * width + 4) * lanes,))
        _add_weight_gradients(counts.numpy(), as_array(errors), near, sums)
        by_weights = (
            torch.from_numpy(sums).to(weights.dtype).permute(0, 4, 2, 3, 1).reshape(maps, -1)
        )
        if not context.needs_input_grad[0]:
            return None, by_weights, None
        filters = weights.view(maps, 3, 3, depth).permute(0, 3, 1, 2)
        by_x = torch.conv_transpose2d(errors.permute(0, 3, 1, 2), filters, padding=1)
        return by_x.permute(0, 2, 3, 1).unflatten(0, gradients[0].shape[:2]), by_weights, None  # type: ignore[no-untyped-call]
