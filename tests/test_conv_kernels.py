"""The convolutional kernels, on each device, against plain simulations of their equations."""

import itertools

import numpy as np
import pytest
import snntorch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

from hybridsnn.spikes import Layout, Levels
from hybridsnn.units.conv_lif.geometry import Geometry
from hybridsnn.units.conv_lif.layer import Layer, kernels_for
from hybridsnn.units.conv_lif.network import ConvLIFNetwork
from hybridsnn.units.conv_lif.training import sparse
from hybridsnn.units.conv_lif.training.cell import SHARPNESS, Cell
from hybridsnn.units.conv_lif.training.learner import convolve
from hybridsnn.units.conv_lif.training.neurons import LeeNeurons, NormalisedNeurons


def random_layer(rng, shape, size, padding, maps, pool, gain=1.0):
    weights = rng.integers(-127, 128, (*size, shape[2], maps)) * (rng.random(maps) < 0.9)
    weights *= rng.random(weights.shape) < 0.8
    scale = gain * rng.uniform(0.5, 2, maps) / 73 / np.sqrt(weights[..., 0].size)
    return Layer(weights, scale, rng.normal(0.3, 0.3, maps), *shape[:2], padding, pool, 0.75)


def simulate(layer, x, steps):
    currents = torch.tensor(np.broadcast_to(x, (len(x), steps, *x.shape[2:])), dtype=torch.float64)
    filters = torch.tensor(layer.weights, dtype=torch.float64).permute(3, 2, 0, 1)
    v, trains = np.float32(0), []
    for now in currents.unbind(1):
        sums = functional.conv2d(now.permute(0, 3, 1, 2), filters, padding=layer.padding)
        sums = sums.permute(0, 2, 3, 1).float().numpy()
        u = np.float32(layer.leak) * v + (sums * layer.scale + layer.bias)
        v = np.where(u > layer.threshold, np.float32(0), u)
        spikes = torch.tensor(u > layer.threshold).permute(0, 3, 1, 2).float()
        trains.append(functional.avg_pool2d(spikes, layer.pool, divisor_override=1))
    return torch.stack(trains, 1).permute(0, 1, 3, 4, 2).numpy()


def fire(layer, x, steps, device):
    spikes = layer.fire(kernels_for(device).put(x.astype(np.int8)), steps, device)
    return spikes if device == "cpu" else spikes.cpu().numpy()


@pytest.mark.parametrize(
    ("shape", "size", "padding", "maps", "pool", "values", "steady"),
    [
        ((9, 7, 3), (3, 3), 1, 32, 2, (-127, 128), True),
        ((6, 6, 3), (3, 3), 1, 64, 1, (-1, 2), False),
        ((5, 4, 48), (3, 3), 1, 48, 1, (0, 2), False),
        ((8, 8, 128), (3, 3), 1, 256, 2, (0, 5), False),
        ((4, 3, 64), (4, 3), 0, 128, 1, (0, 2), False),
    ],
)
def test_a_frozen_layer_follows_its_equation(
    device, shape, size, padding, maps, pool, values, steady
):
    rng = np.random.default_rng(0)
    layer = random_layer(rng, shape, size, padding, maps, pool, 2 / values[1])
    x = rng.integers(*values, (5, 1 if steady else 4, *shape))
    expected = simulate(layer, x, 4)
    assert 0.05 < expected.mean() / pool**2 < 0.6
    assert_array_equal(fire(layer, x, 4, device), expected)


def test_spikes_are_snntorchs(device):
    rng = np.random.default_rng(2)
    whole = rng.integers(-127, 128, (3, 3, 16, 32))
    layer, x = (
        Layer(whole, np.full(32, 2**-9), np.full(32, 0.25), 6, 6, 1, 1, 0.5),
        rng.random((3, 8, 6, 6, 16)) < 0.2,
    )
    filters = torch.tensor(whole / 2**9, dtype=torch.float32).permute(3, 2, 0, 1)
    neurons, trains = snntorch.Leaky(0.5, reset_mechanism="zero"), []
    for step in torch.tensor(x).float().permute(1, 0, 4, 2, 3):
        trains.append(neurons(functional.conv2d(step, filters, padding=1) + 0.25)[0])
    expected = torch.stack(trains).permute(1, 0, 3, 4, 2)
    assert 0.05 < expected.mean() < 0.5
    assert_array_equal(fire(layer, x, 8, device), expected)


def test_sums_beyond_16_bits_stay_exact(device):
    limits = 127 * 4 * 512 + np.arange(16) - 7.5
    layer = Layer(np.full((1, 1, 512, 16), 127), np.ones(16), 1 - limits, 1, 1, 0, 1, 0.5)
    assert (
        fire(layer, np.full((1, 1, 1, 1, 512), 4), 1, device).ravel().tolist() == [1] * 8 + [0] * 8
    )


def test_a_neuron_resets_to_zero_and_needs_more_than_the_threshold(device):
    layer = Layer(np.ones((1, 1, 1, 16)), np.full(16, 0.25), np.zeros(16), 1, 1, 0, 1, 0.5)
    # u = 1, 1.25, 0.75, 3.375, 1, -0.5, 1, 1.25
    x = np.array([4, 3, 3, 12, 4, -4, 5, 3]).reshape(1, 8, 1, 1, 1)
    assert fire(layer, x, 8, device)[0, :, 0, 0, 0].tolist() == [0, 1, 0, 1, 0, 0, 0, 1]


@pytest.mark.parametrize("poisson", [False, True])
def test_counts_match_a_plain_loop_in_any_batch(device, poisson):
    rng = np.random.default_rng(1)
    first = random_layer(rng, (5, 4, 2), (3, 3), 1, 16, 2, 4 if poisson else 0.05)
    second = random_layer(rng, (2, 2, 16), (3, 3), 1, 16, 1)
    readout, ones = rng.integers(-1, 2, (16, 3)), np.ones(3)
    network = ConvLIFNetwork(
        (first, second), 1, np.array([3, 60]), poisson, readout, ones, ones, ones
    )
    rows = Levels(rng.integers(0, 256, (9, 40), np.uint8), Layout(5, 4, 2, planar=True), device)

    def counted(rows):
        return network.count(rows, network.run(rows))

    stages = [np.asarray(torch.as_tensor(x).cpu(), int) for x in network.run(rows).layers]
    work = [0, 0, (stages[2].sum((1, 2, 3)) * (readout != 0).sum(1)).sum(1)]
    for index, (layer, side) in enumerate([(first, (4, 4)), (second, (2, 2))]):
        x = stages[index] if index else stages[0] != 0
        padded = np.pad(x.sum(1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        for y, z, dy, dz in itertools.product(*map(range, (*side, 3, 3))):
            work[index] += padded[:, y + dy, z + dz] @ (layer.weights[dy, dz] != 0).sum(1)
    counts = counted(rows)
    assert_array_equal(counts.macs, 0 if poisson else work[0])
    assert_array_equal(counts.ops, sum(work))
    assert_array_equal(counts.spikes, sum(abs(x).sum((1, 2, 3, 4)) for x in stages[1 - poisson :]))
    assert (counts.ops < network.worst_case.ops).all()
    for some in [4], [8, 2, 1, 0, 3, 5, 6]:
        part = rows.take(np.array(some))
        assert_array_equal(counted(part).ops, counts.ops[some])
        assert_array_equal(network.run(part).scores, network.run(rows.on("cpu")).scores[some])


def plain_neurons(currents, cell, spike):
    v, trains = 0, []
    for current in currents.expand(-1, cell.steps, -1, -1, -1).unbind(1):
        u = cell.leak * v + current
        spikes = spike(u - cell.threshold)
        v = u * (1 - spikes.detach())
        pooled = functional.avg_pool2d(spikes.permute(0, 3, 1, 2), cell.pool, divisor_override=1)
        trains.append(pooled.permute(0, 2, 3, 1))
    return torch.stack(trains, 1)


def surrogate_spike(excess):
    smooth = torch.atan(SHARPNESS * excess) / SHARPNESS
    return (excess > 0) + (smooth - smooth.detach())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("n_inputs", "pool", "maps"), [(1, 2, 32), (4, 2, 128), (4, 1, 48)])
def test_fused_neurons_have_autograds_gradients(device, dtype, n_inputs, pool, maps):
    torch.manual_seed(0)
    cell = Cell(4, pool, 0.5)
    given = (3 * torch.randn(6, n_inputs, 5, 7, maps) + 2).to(dtype), *(torch.rand(2, maps) + 0.2)
    errors = torch.randn(6, 4, 5 // pool, 7 // pool, maps).to(dtype)
    x, gain, shift = exact = [own.double().requires_grad_() for own in given]
    normal = (x - x.mean((0, 1, 2, 3))) / x.std((0, 1, 2, 3), correction=0)
    expected = plain_neurons(gain * normal + shift, cell, surrogate_spike)
    fused = [own.to(device).requires_grad_() for own in given]
    spikes, _ = NormalisedNeurons.apply(*fused, cell)
    assert_array_equal(spikes.detach().float().cpu(), expected.detach())
    ours = torch.autograd.grad(spikes, fused, errors.to(device))
    for own, theirs in zip(
        ours, torch.autograd.grad(expected, exact, errors.double()), strict=True
    ):
        assert_allclose(
            own.float().cpu(), theirs, atol=2e-4, rtol=1e-2 if own.itemsize == 2 else 1e-4
        )


@pytest.mark.parametrize(
    ("height", "width", "depth", "maps"), [(7, 5, 16, 48), (1, 2, 32, 64), (20, 30, 48, 32)]
)
def test_the_sparse_convolution_is_the_dense_one(height, width, depth, maps):
    torch.manual_seed(0)
    g = Geometry(height, width, depth, 3, 3, 1, maps, 1)
    x = (torch.randint(-8, 5, (5, 3, height, width, depth)).clamp(min=0).float()).requires_grad_()
    weights = torch.randint(-127, 128, (maps, g.fan_in)) / 64
    weights[:, 0] = 127 / 64
    given, errors = (x, weights.requires_grad_()), torch.randn(5, 3, height, width, maps)
    ours = sparse.SparseConvolution.apply(*given, sparse.rounded(weights.detach(), g))
    theirs = convolve(*given, g)
    assert_allclose(ours.detach(), theirs.detach(), atol=1e-4)
    for pair in zip(
        *(torch.autograd.grad(own, given, errors) for own in (ours, theirs)), strict=True
    ):
        assert_allclose(*pair, rtol=1e-4, atol=2e-3)


def test_gradients_stay_finite_for_huge_potentials(device):
    x = torch.linspace(-1, 1, 4 * 4 * 16, device=device).view(4, 4, 1, 1, 16).requires_grad_()
    gain = torch.full((16,), 1e4, device=device, requires_grad=True)
    spikes, _ = NormalisedNeurons.apply(x, gain, torch.zeros(16, device=device), Cell(4, 1, 0.5))
    assert all(own.isfinite().all() for own in torch.autograd.grad(spikes.sum(), [x, gain]))


def test_a_spike_credits_the_inputs_since_the_last(device):
    currents = torch.tensor([0.6, 0.6, 0.2, 0.3, 0.7, 0.1], device=device)
    x = currents.view(1, 6, 1, 1, 1).repeat(1, 1, 1, 1, 16).requires_grad_()
    spikes = LeeNeurons.apply(x, Cell(6, 1, 0.99))
    assert spikes[0, :, 0, 0, 0].tolist() == [0, 1, 0, 0, 1, 0]
    (by_x,) = torch.autograd.grad(
        spikes, x, torch.arange(1.0, 7, device=device).view(1, 6, 1, 1, 1).expand_as(x)
    )
    credit = 1 + np.log(0.99) * (0.99**4 + 0.99) / 2
    assert_allclose(by_x[0, :, 0, 0, 0].cpu(), credit * np.array([2, 2, 5, 5, 5, 0]), rtol=1e-6)
