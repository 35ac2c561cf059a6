"""A model's figures, as a JSON object and as text."""

from __future__ import annotations

import json
from typing import Any

from hybridsnn.arrays import Array
from hybridsnn.cli.text import printable
from hybridsnn.cost import CHIPS, PAPER_JOULES
from hybridsnn.datasets import title
from hybridsnn.errors import InputError
from hybridsnn.model import Model, Trace
from hybridsnn.readers import Split

_LISTED_CLASSES = 12


def labelled(split: Split, source: str) -> tuple[Array, Array]:
    """Return the rows and labels, which must be there."""
    if split.y is None:
        raise InputError(
            f"{source} has no labels. An .npz needs y beside x, and IDX images need a file beside "
            'them that has "labels" for "images" in its name.'
        )
    return split.x, split.y


def measure(
    model: Model, split: Split, source: str, n_jobs: int | None, device: str = "auto"
) -> dict[str, Any]:
    """Return accuracy and cost on labelled rows."""
    x, y = labelled(split, source)
    known = set(model.classes.tolist())
    if known.isdisjoint(y.tolist()):
        raise InputError(
            f"No label in {source} (such as {y[:1].tolist()}) is one of the model's classes "
            f"({_classes(model)})."
        )
    trace, figures = count(model, x, n_jobs, device)
    return {
        "accuracy": float((model.labels(trace) == y).mean()),
        "rows": len(y),
        "data": title(source),
        "unknown_labels": sum(label not in known for label in y.tolist()),
        **figures,
    }


def count(
    model: Model, x: Array, n_jobs: int | None, device: str = "auto"
) -> tuple[Trace, dict[str, Any]]:
    """Run the rows, and return their trace and the cost figures."""
    trace = model.trace(x, n_jobs, device=device, count=True)
    cost = model.cost(trace)
    return trace, cost.as_dict() | {
        "energy": {chip: cost.energy(chip) for chip in CHIPS},
        "paper_energy": {hardware: cost.paper_energy(hardware) for hardware in PAPER_JOULES},
    }


def describe(model: Model) -> dict[str, Any]:
    """Return what can be said of a model without data."""
    return {
        "input_kind": model.input_kind,
        "input_shape": model.code.input_shape,
        "classes": model.classes.tolist(),
        "validation_accuracy": model.validation_accuracy,
        "worst_case": model.worst_case._asdict(),
        "parameters": model.parameters,
        "bytes": model.bytes,
        "depth": model.tree.depth,
        "nodes": [
            {"network": str(n.network), "parent": n.parent, "weight": n.weight, "reach": n.reach}
            for n in model.tree.nodes
        ],
    }


def show(model: Model, figures: dict[str, Any], as_json: bool, with_tree: bool = True) -> None:
    """Print `figures` (from `measure`, or none) with the model's description."""
    if as_json:
        print(json.dumps(figures | describe(model)))
        return
    lines = {
        "input": f"{model.input_kind} of shape {model.code.input_shape}",
        "classes": _classes(model),
    }
    if "rows" in figures:
        unknown = figures["unknown_labels"]
        note = f" ({unknown:,} have a label that the model does not know)" if unknown else ""
        lines["accuracy"] = (
            f"{figures['accuracy']:.2%} on {figures['rows']:,} rows of {figures['data']}{note}"
        )
    elif model.validation_accuracy is not None:
        lines["accuracy"] = (
            f"{model.validation_accuracy:.2%} on validation rows, which guided growth"
        )
    if "ops" in figures:
        lines["cost"] = (
            "{synaptic_ops:,.0f} synaptic operations, {macs:,.0f} MACs, {neuron_updates:,.0f} "
            "neuron updates and {spikes:,.0f} spikes per decision"
        ).format_map(figures)
        lines["energy"] = f"{1e9 * figures['energy']['45nm']:,.1f} nJ (an estimate, for 45 nm)"
    lines["worst case"] = f"{model.worst_case.ops:,} operations"
    lines["size"] = f"{model.parameters:,} parameters in {model.bytes:,} bytes"
    for name, text in lines.items():
        print(f"{name:<12}{printable(text)}")
    if with_tree:
        print(f"\n{model.tree}")


def show_energy(figures: dict[str, Any]) -> None:
    """Print the estimate for each chip, beside the paper's where it has one."""
    print(f"\n{'nJ, estimated':<16}{'counted':>14}{'Shen et al.':>14}  constant from")
    for chip, joules in figures["energy"].items():
        by_paper = figures["paper_energy"].get(chip)
        beside = "" if by_paper is None else f"{1e9 * by_paper:,.1f}"
        print(f"{chip:<16}{1e9 * joules:>14,.1f}{beside:>14}  {CHIPS[chip].source}")


def _classes(model: Model) -> str:
    listed = ", ".join(map(repr, model.classes[:_LISTED_CLASSES].tolist()))
    n_more = len(model.classes) - _LISTED_CLASSES
    return f"{listed} and {n_more} more" if n_more > 0 else listed
