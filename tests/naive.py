"""Slow, obvious float64 versions of the kernels. They share no code or method with them."""

import numpy as np


def stepped_spike(z_in, weights, deadline=np.inf, dt=2e-4, end=6.0):
    """Return z of one neuron's spike, by integrating its synaptic current step by step."""
    t = np.arange(0, end, dt)[:, None] + dt / 2
    fired = np.isfinite(z_in)
    lag = t - np.log(z_in[fired].astype(float))
    current = (weights[fired] * np.exp(-abs(lag)) * (lag > 0)).sum(axis=1)
    above = np.flatnonzero(np.cumsum(current) * dt >= 1)
    z = np.exp((above[0] + 1) * dt) if above.size else np.inf
    return z if z < deadline else np.inf


def solved_spike(z_in, weights, deadline=np.inf):
    """Return z of one neuron's spike, by trying every causal set."""
    times = np.unique(z_in[np.isfinite(z_in)])
    for last, following in zip(times, [*times[1:], np.inf], strict=False):
        causal = z_in <= last
        total = weights[causal].sum()
        if total > 1 + 1e-6:
            z = (weights[causal] * z_in[causal]).sum() / (total - 1)
            if z < following:
                return z if z < deadline else np.inf
    return np.inf


def layer_spikes(layer, z_in, neuron=solved_spike, weights=None, references=None):
    """Return (rows, neurons), optionally with other weights than the layer's own."""
    weights = np.array(layer.weights if weights is None else weights, float)
    references = layer.reference_weights if references is None else references
    by_field = weights.reshape(*layer.fields.shape, -1)
    references = np.array(references, float).reshape(len(layer.fields), -1)
    return np.array(
        [
            [
                neuron(np.append(row[inputs], layer.reference), np.append(w, r), layer.deadline)
                for inputs, own, own_references in zip(
                    layer.fields, by_field, references, strict=True
                )
                for w, r in zip(own.T, own_references, strict=True)
            ]
            for row in np.array(z_in, float)
        ]
    )


def synaptic_ops(network, z_in, z_hidden):
    """Count one row's spikes at non-zero synapses, one synapse at a time."""
    layer, ops = network.layer, 0
    for source, row in zip(layer.fields.ravel(), layer.weights, strict=True):
        ops += sum(z_in[source] < np.inf and w != 0 for w in row)
    ops += sum(w != 0 for w in layer.reference_weights)
    for z, column in zip(z_hidden, network.readout.T, strict=True):
        ops += sum(z < np.inf and w != 0 for w in column)
    return int(ops)
