"""Each blank's exact probabilities, summed over all one-to-one assignments of its group.

After k blanks, a state is the set of k candidates that they took. A forward pass sums the ways
into each state, and a backward pass shares the total out among the moves that were made.
Shapes: G groups, N blanks, C candidates, S states.
"""

from functools import lru_cache
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from chid.data.ragged import Array

MAX_MOVES = 2**19  # exactly enough for 16 blanks with 16 candidates
_MOVES_AT_ONCE = 2**19


class _Layer(NamedTuple):
    source: Array  # [k, S] the state before each move
    candidate: Array  # [k, S] the candidate that the move takes
    by_source: Array  # flat move numbers, a column for each earlier state
    by_candidate: Array  # flat move numbers, a column for each candidate


def softmax(scores: Array, axis: int = -1) -> Array:
    weights: Array = np.exp(scores - scores.max(axis, keepdims=True))
    weights /= weights.sum(axis, keepdims=True)
    return weights


def count_moves(blanks: int, candidates: int) -> int:
    """The work for one group; counting stops once it is over `MAX_MOVES`."""
    moves = 0
    for taken in range(1, blanks + 1):
        moves += taken * comb(candidates, taken)
        if moves > MAX_MOVES:
            break
    return moves


@lru_cache(maxsize=64)
def _layer(taken: int, candidates: int) -> _Layer:
    earlier = {state: n for n, state in enumerate(combinations(range(candidates), taken - 1))}
    states = list(combinations(range(candidates), taken))
    source = np.array([[earlier[s[:j] + s[j + 1 :]] for s in states] for j in range(taken)])
    candidate = np.array(states).T
    return _Layer(
        source,
        candidate,
        np.argsort(source, axis=None).reshape(len(earlier), -1).T,
        np.argsort(candidate, axis=None).reshape(candidates, -1).T,
    )


def marginals(scores: Array) -> Array:
    """[G, N, C] scores, with N <= C, to [G, N, C] probabilities."""
    step = max(1, _MOVES_AT_ONCE // count_moves(*scores.shape[1:]))
    centred = scores - scores.max(-1, keepdims=True)
    parts = (centred[start : start + step] for start in range(0, len(scores), step))
    # Groups go last, so that every look-up below copies a contiguous run.
    return np.concatenate([_forward_backward(part.transpose(1, 2, 0).copy()) for part in parts])


def _forward_backward(scores: Array) -> Array:
    blanks, candidates, groups = scores.shape
    layers = [_layer(taken, candidates) for taken in range(1, blanks + 1)]
    reach = np.zeros((1, groups))  # [S, G] log weight of all ways into each state
    shares = []
    for blank, layer in enumerate(layers):
        moves = reach[layer.source] + scores[blank][layer.candidate]  # [k, S, G]
        peak = moves.max(0)
        weights = np.exp(moves - peak)
        total = weights.sum(0)
        reach = peak + np.log(total)
        shares.append(weights / total)

    result = np.empty_like(scores)
    belief = softmax(reach, axis=0)
    for blank in reversed(range(blanks)):
        flow = (shares[blank] * belief).reshape(-1, groups)  # [k * S, G]
        result[blank] = flow[layers[blank].by_candidate].sum(0)
        belief = flow[layers[blank].by_source].sum(0)
    return result.transpose(2, 0, 1)
