"""Removing whole nodes from a finished model."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from hybridsnn.arrays import Array
from hybridsnn.errors import InputError, check_number
from hybridsnn.model import Model
from hybridsnn.tree import Node, Tree, with_certain_exits


def prune(
    model: Model,
    n_nodes: int | None = None,
    keep_ancestors: bool = False,
    max_parameters: int | None = None,
    max_ops: float | None = None,
    X: Array | None = None,
) -> Model:
    """Return a model with fewer nodes. See `HybridSNNClassifier.prune`."""
    check_number("n_nodes", n_nodes, whole=True, also=[None])
    check_number("max_parameters", max_parameters, whole=True, also=[None])
    check_number("max_ops", max_ops, also=[None])
    if (n_nodes is None) == (max_parameters is None and max_ops is None):
        raise InputError(
            "Prune either to a number of nodes, or to a budget of parameters or operations."
        )
    if n_nodes is not None:
        return _heaviest(model, n_nodes, keep_ancestors)

    def ops(pruned: Model) -> float:
        return float(
            pruned.worst_case.ops if X is None else pruned.cost(pruned.trace(X, count=True)).ops
        )

    def fits(pruned: Model) -> bool:
        small = max_parameters is None or pruned.parameters <= max_parameters
        return small and (max_ops is None or ops(pruned) <= max_ops)

    if (pruned := _within(model, fits)) is None:
        roots = [
            _keep(model, [i]) for i, node in enumerate(model.tree.nodes) if node.parent is None
        ]
        least = min(roots, key=lambda root: root.parameters)
        raise InputError(
            f"No node fits the budget. The smallest has {least.parameters:,} parameters and takes "
            f"{ops(least):,.0f} operations{' at worst' if X is None else ''}."
        )
    return pruned


def _heaviest(model: Model, n_nodes: int, keep_ancestors: bool) -> Model:
    """The paper's rule: keep the largest votes, less those whose parents do not make it."""
    tree = model.tree
    ranked = sorted(range(len(tree.nodes)), key=lambda index: -tree.nodes[index].weight)
    top = set(ranked[:n_nodes])
    if keep_ancestors:
        return _keep(model, {i for index in top for i in tree.lineage(index)}, voters=top)
    whole = [index for index in top if top.issuperset(tree.lineage(index))]
    return _keep(model, whole or [next(i for i in ranked if tree.nodes[i].parent is None)])


def _within(model: Model, fits: Callable[[Model], bool]) -> Model | None:
    """Add nodes, each with its ancestors, for as long as they fit.

    They go in order of growth, not by vote: a late node mends the errors of those before it, and is
    poor alone, however large its vote.
    """
    tree = model.tree
    kept: set[int] = set()
    for index in range(len(tree.nodes)):
        if fits(_keep(model, more := kept.union(tree.lineage(index)))):
            kept = more
    return _keep(model, kept) if kept else None


def _keep(model: Model, indices: Collection[int], voters: Collection[int] | None = None) -> Model:
    old = model.tree.nodes
    places = {index: place for place, index in enumerate(sorted(indices))}
    nodes: list[Node] = []
    all_votes = kept_votes = 0.0
    for index, node in enumerate(old):
        all_votes += node.weight
        if index not in places:
            continue
        weight = node.weight if voters is None or index in voters else 0.0
        kept_votes += weight
        node = replace(
            node, parent=None if node.parent is None else places[node.parent], weight=weight
        )
        if kept_votes != all_votes:
            # Totals shrink with the votes that are gone. An exit chosen for other totals is void.
            scale = node.scale * (all_votes / kept_votes if kept_votes else 1)
            node = replace(node, scale=scale, exit_margin=math.inf, reach=None)
        nodes.append(node)
    if not kept_votes:  # Only ancestors that an earlier pruning silenced are left.
        nodes = [replace(node, weight=1.0) for node in nodes]
    if old[0].hard and math.isfinite(old[0].exit_margin):
        nodes = list(with_certain_exits(nodes))
    accuracy = model.validation_accuracy if tuple(nodes) == old else None
    return replace(model, tree=Tree(tuple(nodes)), validation_accuracy=accuracy)
