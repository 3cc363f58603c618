"""Nested, stepwise and exact searches. Each gives sub-models in the order in which a table should show them."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from wilks.numerics.limits import MAX_SUBSETS, check_limit
from wilks.numerics.progress import with_progress
from wilks.numerics.types import Array
from wilks.selection.bounds import Brackets
from wilks.selection.lattice import Fitted, Lattice

_SLACK = 1e-3  # A bound must lose by this much, which is far above the error of a score.
_TIE = 1e-7
_NODE_CELLS = 1 << 19


class Found(NamedTuple):
    """Sub-models with their figures."""

    included: Array
    theta: Array
    loss: Array
    k: Array
    score: Array

    @classmethod
    def of(cls, *batches: "Fitted | Found") -> "Found":
        return cls._make(np.concatenate([getattr(batch, name) for batch in batches]) for name in cls._fields)

    def ranking(self) -> Array:
        """Best first. Of equals, the one with fewer terms wins, and then the one with the earlier terms."""
        order = np.argsort(self.score, kind="stable")
        rank = np.empty(len(order), dtype=np.intp)
        rank[order] = np.append(0, np.diff(self.score[order]) > _TIE).cumsum()
        return np.lexsort([*~self.included.T[::-1], self.included.sum(axis=1), rank])

    def best(self, top: int) -> "Found":
        order = self.ranking()
        first = np.sort(np.unique(self.included[order], axis=0, return_index=True)[1])
        return Found._make(part[order[first[:top]]] for part in self)


def nested(lattice: Lattice, kept: Array) -> Found:
    """The terms added one at a time, in the formula's order."""
    firsts = lattice.with_needs(np.tri(len(kept) + 1, len(kept), -1, dtype=bool) | kept)
    return Found.of(lattice.fit(firsts[np.append(True, (firsts[1:] != firsts[:-1]).any(axis=1))]))


def stepwise(lattice: Lattice, kept: Array, search: str) -> Found:
    """The path of the single changes that lower the score most: from no terms if `"forward"`, else from all."""
    start = kept if search == "forward" else np.ones_like(kept)
    steps = _steps(lattice, lattice.fit(start[None]), kept, adds=search != "backward", drops=search != "forward")
    return Found.of(*(Found.of(step) for step in with_progress(steps, None, "Stepping")))


def _steps(lattice: Lattice, current: Fitted, kept: Array, *, adds: bool, drops: bool) -> Iterator[Fitted]:
    brackets = Brackets(lattice) if lattice.is_plain else None
    while True:
        yield current
        included = current.included[0]
        terms = np.flatnonzero(lattice.neighbours(included, kept) & np.where(included, drops, adds))
        candidates = included ^ (terms[:, None] == np.arange(len(kept)))
        least = np.where(included[terms], np.fmax(current.loss[0], lattice.full.loss), lattice.full.loss)
        if brackets is not None and np.isfinite(current.loss[0]):
            outlook = brackets.outlook(current, additions=True)
            change = np.where(included, outlook.least_rise(outlook.statistics), -outlook.most_fall(outlook.statistics))
            least = np.maximum(least, current.loss[0] + change[0, terms])
        floors = lattice.floor(least, lattice.fewest(candidates))
        winner, waiting, size = current, np.argsort(floors, kind="stable"), 1
        # The likeliest goes first, and its score then rules most others out.
        while len(waiting := waiting[~(floors[waiting] > winner.score[0] + _SLACK)]):
            batch, waiting = np.split(waiting, [size])
            size = min(4 * size, 48)
            fitted = lattice.fit(candidates[batch], current.theta)
            best = fitted.take(Found.of(fitted).ranking()[:1])
            is_simpler = winner is current and best.included.sum() < included.sum()
            winner = best if best.score[0] < winner.score[0] + (_TIE if is_simpler else -2 * _TIE) else winner
        if winner is current:
            return
        current = winner


class _Nodes(NamedTuple):
    """Branches that wait: each stands for the models with all of `fixed`, and no term outside `included`."""

    included: Array
    fixed: Array
    origin: Array
    floor: Array

    def take(self, members: Array | slice) -> "_Nodes":
        return _Nodes._make(part[members] for part in self)


def exact(lattice: Lattice, kept: Array, top: int) -> Found:
    """The `top` best of all sub-models, by branch and bound: a model bounds the loss of all that it contains."""
    brackets = Brackets(lattice) if lattice.is_plain else None
    root = lattice.fit(np.ones((1, len(kept)), dtype=bool))
    found, strengths = _first_guesses(lattice, root, kept, top)
    stack = [_branches(lattice, brackets, root, kept[None], strengths)]
    size = min(max(_NODE_CELLS // lattice.model.size**2, 1), 1024 if lattice.model.is_quadratic else 192)
    for _ in with_progress(count(), None, "Searching subsets"):
        threshold = found.score[-1] + _SLACK if len(found.score) == top else np.inf
        nodes = _popped(stack, size, threshold)
        if nodes is None:
            break
        advice = 'Use search="stepwise", or keep some terms.'
        check_limit("subsets to fit", lattice.n_fitted + len(nodes.floor), MAX_SUBSETS, advice)
        fitted = lattice.fit(nodes.included, nodes.origin)
        if (good := fitted.score <= threshold).any():
            found = Found.of(found, fitted.take(good)).best(top)
        is_open = (fitted.included != nodes.fixed).any(axis=1)
        is_open &= ~(lattice.floor(fitted.loss, lattice.fewest(nodes.fixed)) > threshold)
        if is_open.any():
            stack.append(_branches(lattice, brackets, fitted.take(is_open), nodes.fixed[is_open], strengths))
    return found


def _first_guesses(lattice: Lattice, root: Fitted, kept: Array, top: int) -> tuple[Found, Array]:
    """Good models to beat, and each term's strength: the rise in the loss for each column when it is dropped."""
    singles = lattice.fit(~lattice.needs.T)
    strengths = np.nan_to_num(singles.loss - root.loss, nan=np.inf) / lattice.widths.clip(1)
    ranks = np.argsort(np.argsort(-strengths, kind="stable"))
    ladder = lattice.fit(lattice.with_needs((ranks < np.arange(len(kept))[:, None]) | kept))
    *_, summit = _steps(lattice, ladder.take(ladder.score.argmin(axis=0, keepdims=True)), kept, adds=True, drops=True)
    around = summit.included ^ np.eye(len(kept), dtype=bool)[lattice.neighbours(summit.included[0], kept)]
    return Found.of(root, ladder, summit, lattice.fit(around, summit.theta)).best(top), strengths


def _popped(stack: list[_Nodes], size: int, threshold: float) -> _Nodes | None:
    """The latest branches that may still hold a good model. Depth first keeps the stack small."""
    taken, room = [], size
    while stack and room:
        nodes = stack.pop()
        nodes = nodes.take(~(nodes.floor > threshold) & (nodes.floor != np.inf))
        taken.append(nodes.take(slice(room)))
        if len(nodes.floor) > room:
            stack.append(nodes.take(slice(room, None)))
        room -= len(taken[-1].floor)
    return _Nodes._make(map(np.concatenate, zip(*taken, strict=True))) if room < size else None


def _branches(lattice: Lattice, brackets: Brackets | None, fitted: Fitted, fixed: Array, strengths: Array) -> _Nodes:
    """Branch j drops term j and fixes the stronger terms, so that the largest branches have the worst losses."""
    free, widths = fitted.included & ~fixed, lattice.widths
    if brackets is not None:
        outlook = brackets.outlook(fitted)
        strengths = outlook.statistics / widths
    order = np.argsort(np.where(free, -strengths, -np.inf), axis=1, kind="stable")
    ranks = np.argsort(order, axis=1)
    parent, term = free.nonzero()
    included = fitted.included[parent] & ~lattice.needs.T[term]
    fixed = lattice.with_needs(fixed[parent] | (free[parent] & (ranks[parent] < ranks[parent, term, None])))
    loss, fewest = np.fmax(fitted.loss, lattice.full.loss)[parent], lattice.fewest(fixed)
    floor = lattice.floor(loss, fewest)
    if brackets is not None and np.isfinite(outlook.kappa).any():
        # However many more columns go, they cost at least as much as the weakest would if all were this independent.
        by_column = np.where(free, strengths, np.inf).repeat(widths, axis=1)
        weakest = np.pad(np.sort(by_column, axis=1), [(0, 0), (1, 0)])[:, : (free @ widths).max()].cumsum(axis=1)
        own = outlook.statistics[parent, term, None]
        wald = np.maximum(own, brackets.independence(outlook, free)[parent, None] * (own + weakest[parent]))
        k = lattice.fewest(fitted.included)[parent, None] - widths[term, None] - np.arange(weakest.shape[1])
        rise = outlook._replace(kappa=outlook.kappa[parent]).least_rise(wald)
        floor = np.where(k >= fewest[:, None], lattice.floor(loss[:, None] + rise, k), np.inf).min(axis=1)
    possible = np.flatnonzero(~(fixed & ~included).any(axis=1))
    return _Nodes(included, fixed, fitted.theta[parent], floor).take(
        possible[np.argsort(floor[possible], kind="stable")]
    )
