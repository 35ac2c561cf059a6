"""A layer of neurons as one differentiable step, by either of two learning rules."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hybridsnn.units.conv_lif.training import neurons_cpu
from hybridsnn.units.conv_lif.training.cell import Cell

EPSILON = 1e-5


def _kernels(x: Tensor) -> ModuleType:
    if not x.is_cuda:
        return neurons_cpu
    from hybridsnn.units.conv_lif.training import neurons_gpu

    return neurons_gpu


def _fire(x: Tensor, terms: Tensor, cell: Cell) -> Tensor:
    n_rows, _, height, width, maps = x.shape
    out = x.new_empty((n_rows, cell.steps, height // cell.pool, width // cell.pool, maps))
    _kernels(x).fire(x, terms, cell, out)
    return out


def normalising_terms(moments: Tensor, gain: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """From the means of x and x squared, return (scale, bias) of the current, and 1 / sd."""
    mean = moments[0]
    inverse = torch.addcmul(moments[1], mean, mean, value=-1).clamp_(min=EPSILON).rsqrt_()
    scale = gain * inverse
    return torch.stack([scale, torch.addcmul(shift, mean, scale, value=-1)]), inverse


class NormalisedNeurons(torch.autograd.Function):
    """Batch normalisation over rows, steps and places, then neurons with a surrogate gradient.

    The reset passes no gradient. Returns the pooled spikes, and the means of x and x squared.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, gain: Tensor, shift: Tensor, cell: Cell) -> Any:
        moments = _kernels(x).moments(x).mul_(len(gain) / x.numel())
        terms, inverse = normalising_terms(moments, gain, shift)
        context.cell = cell
        context.save_for_backward(x, terms, moments[0], inverse)
        context.mark_non_differentiable(moments)
        context.set_materialize_grads(False)
        return _fire(x, terms, cell), moments

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        x, terms, mean, inverse = context.saved_tensors
        errors, pull = gradients[0].contiguous(), _kernels(x).pull
        by_shift, moment = pull(x, errors, terms, context.cell, None)
        by_gain = torch.addcmul(moment, mean, by_shift, value=-1).mul_(inverse)
        # What x does to the mean and to the variance comes back as a line in x.
        share = terms[0] * (-len(mean) / x.numel())
        slope = (share * inverse).mul_(by_gain)
        offset = (share * by_shift).addcmul_(slope, mean, value=-1)
        by_x = torch.empty_like(x)
        pull(x, errors, torch.stack([*terms, slope, offset]), context.cell, by_x)
        return by_x, by_gain, by_shift, None


class LeeNeurons(torch.autograd.Function):
    """Neurons with the pseudo-derivative of Lee et al.: a spike credits the inputs since the last.

    The credit is 1 + ln(leak) * (the mean over its spikes of leak^(steps left)), and ignores leak.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, cell: Cell) -> Tensor:
        terms = torch.zeros(2, x.shape[4], device=x.device)
        terms[0] = 1
        spikes = _fire(x, terms, cell)
        context.leak = cell.leak
        context.save_for_backward(spikes)
        return spikes

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (spikes,), errors = context.saved_tensors, gradients[0]
        steps = spikes.shape[1]
        left = context.leak ** torch.arange(steps - 1, -1, -1, device=spikes.device)
        sums = torch.stack([left, torch.ones_like(left)]).to(spikes) @ spikes.flatten(2)
        credit = 1 + math.log(context.leak) * sums[:, 0] / sums[:, 1].clamp(min=1)
        fired, by_x = spikes > 0, errors * credit.view_as(spikes[:, :1])
        later = torch.zeros_like(by_x[:, 0])
        for step in reversed(range(steps)):
            later = torch.where(fired[:, step], by_x[:, step], later, out=by_x[:, step])
        return by_x, None
