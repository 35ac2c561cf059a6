"""Choosing between the CPU and a GPU. PyTorch is imported only when the answer depends on it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from hybridsnn.errors import InputError, check_choice, needs_extra
from hybridsnn.threads import count_workers

DEVICES = ("auto", "cpu", "cuda")
# Worst-case operations from which prediction repays starting a GPU, or using one that is started.
_WORTH_STARTING, _WORTH_USING = 2e13, 1e10
_GPU_CHUNK_BYTES = 2**29
_GPU_FEEDERS = 4


@cache
def _why_no_gpu() -> str:
    """Return what keeps the kernels from a GPU, or nothing."""
    import torch

    if not torch.cuda.is_available():
        return "PyTorch finds no CUDA GPU. Check the driver, and that PyTorch is not a CPU build"
    if torch.cuda.get_device_capability() < (8, 0):
        return "this GPU is older than NVIDIA's Ampere"
    return "" if find_spec("triton") else "Triton is missing. Run: pip install triton"


def _has_gpu(asked: str) -> bool:
    if asked == "auto":
        return bool(find_spec("torch")) and not _why_no_gpu()
    with needs_extra("torch", 'device="cuda"'):
        if reason := _why_no_gpu():
            raise InputError(f'The device is "cuda", but {reason}. Or set the device to "cpu".')
    return True


def training_device(asked: str, unit_runs_on_gpu: bool) -> str:
    """Return "cpu" or "cuda". Asking for a GPU that is not there is an error for any unit."""
    if asked == "cpu" or (asked == "auto" and not unit_runs_on_gpu):
        return "cpu"
    return "cuda" if _has_gpu(asked) and unit_runs_on_gpu else "cpu"


def prediction_device(asked: str, ops: float) -> str:
    """Return the device for a job of which a GPU could do `ops` operations."""
    if asked != "auto":
        check_choice("device", asked, DEVICES)
        return training_device(asked, ops > 0)
    if ops < _WORTH_USING:
        return "cpu"
    started = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return training_device(asked, started or ops >= _WORTH_STARTING)


def gpu_pace(neuron_updates: int, n_jobs: int | None) -> tuple[int, int]:
    """Return the rows to send to a GPU at once, and the number of threads that keep it busy."""
    rows = max(1, min(_GPU_CHUNK_BYTES // max(neuron_updates, 1), 2048))
    return rows, min(count_workers(n_jobs), _GPU_FEEDERS)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Keep each PyTorch operation on its caller's thread, or its sums would vary with the cores."""
    import torch

    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


@contextmanager
def advice_if_out_of_memory(advice: str) -> Iterator[None]:
    """Turn PyTorch's report of a full GPU into a `MemoryError` that says what to do."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f'The GPU is out of memory. {advice}, or set the device to "cpu".'
        ) from error
