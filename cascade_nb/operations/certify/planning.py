"""Forecasts of what finishing would take. A bad forecast costs rows, and never the guarantee."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from cascade_nb.operations.certify.classifier import CLEAR_LEAD
from cascade_nb.operations.certify.features import Floats, Ints

_LEADS = np.linspace(-CLEAR_LEAD, CLEAR_LEAD, 121)
# Every curve from which `Risk` chooses: a logistic fall, to a floor for labels that are noise.
_HEIGHT, _SLOPE, _FLOOR = (
    axis.reshape(-1, 1)
    for axis in np.meshgrid(
        np.linspace(-4, 3, 29),
        [0, *np.geomspace(0.5, 16, 21)],
        [0.001, 0.003, 0.006, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.15],
    )
)
_CURVES = (_FLOOR + (1 - _FLOOR) * expit(_HEIGHT - _SLOPE * _LEADS)).clip(max=0.999)
_LOG_WRONG, _LOG_RIGHT = np.log(_CURVES), np.log1p(-_CURVES)
# Hopeful, since an early audit shows a floor that is there, and a late one wastes rows.
_LOG_PRIOR = -np.log(_FLOOR.ravel())
# Mistakes with a clear lead are mostly noise in the labels, which no learning removes.
_FORGETTING = np.interp(_LEADS, [0.4, 1.0], [2.5, 0])
#: An audit's luck, in standard deviations: the middles of five equally likely ranges.
_LUCK = ndtri(np.linspace(0.1, 0.9, 5))
_LARGEST_POOL, _RANK_WEIGHT = 8000, 0.4


class Risk:
    """The chance that a label is wrong, given its lead, from labels given before the answer."""

    def __init__(self, counts: Sequence[Sequence[float]] | None = None) -> None:
        """`counts` are those of an earlier one."""
        shape = 2, len(_LEADS)
        #: The wrong and the right labels that were seen at each lead.
        self.counts = np.array(counts, dtype=float).reshape(shape) if counts else np.zeros(shape)
        self._wrong, self._right = self.counts[0], self.counts[1]

    def fade(self, examples_share: float) -> None:
        """What a classifier with a share of the examples did says less about this one."""
        kept = examples_share**_FORGETTING
        self._wrong *= kept
        self._right *= kept

    def observe(self, leads: Floats, is_wrong: np.ndarray) -> None:
        bins = np.searchsorted(_LEADS, leads + 0.025, side="right").clip(1, len(_LEADS)) - 1
        np.add.at(self._wrong, bins[is_wrong], 1)
        np.add.at(self._right, bins[~is_wrong], 1)

    def of(self, leads: Floats) -> Floats:
        fit = _LOG_PRIOR + _LOG_WRONG @ self._wrong + _LOG_RIGHT @ self._right
        belief = np.exp(fit - fit.max())
        curve = (belief @ _CURVES / belief.sum()).round(4)
        return np.asarray(np.interp(leads, _LEADS, curve))


def varied(ranked: Ints, size: int, themes: np.ndarray) -> Ints:
    """So many from near the top of a ranking, passing over those like one already taken."""
    pool = ranked[: 4 * size]
    if not size < len(pool) <= _LARGEST_POOL:
        return ranked[:size]
    places = np.rint(themes[pool] * 1000).astype(np.float64)  # Whole, so every sum is exact.
    handicap = np.linspace(0, _RANK_WEIGHT * 1000**2, len(pool))
    likeness, taken = np.zeros(len(pool)), []
    for _ in range(size):
        taken.append(best := np.argmin(likeness + handicap))
        likeness = np.maximum(likeness, places @ places[best])
        likeness[best] = np.inf
    return pool[taken]


class Search:
    """The open prompts, in the order in which asking them would find the most wrong rows."""

    def __init__(self, risks: Floats, copies: Ints) -> None:
        self.order = np.argsort(-risks * copies, kind="stable")
        self._found = np.cumsum(np.append(0, (risks * copies)[self.order]))
        self._rows = np.cumsum(np.append(0, copies[self.order]))

    def length(self, bound: float, allowed: int, open_share: float = 1.0) -> float:
        """How many must be asked to bring a bound on the wrong rows down far enough."""
        bounds = bound - open_share * self._found
        left = open_share * (self._rows[-1] - self._rows)
        is_enough = bounds <= np.minimum(allowed, left / 2)
        return open_share * float(is_enough.argmax() if is_enough.any() else len(self.order))

    def best_audit(self, allowed: int, chance: float, smallest: int) -> tuple[int, float]:
        """The rows to draw, and the prompts that this audit and the search after it would ask."""
        rows, prompts = int(self._rows[-1]), len(self.order)
        rate, z = self._found[-1] / rows, -ndtri(chance)
        best, size = (0, float(prompts)), smallest
        while (share := size / rows) < 1 and share * prompts < best[1]:
            effective = size / (1 - share)
            spread = math.sqrt(rate * (1 - rate) / effective)
            searches = [
                self.length(rows * _wilson(seen, effective, z) - size * seen, allowed, 1 - share)
                for seen in (rate + spread * _LUCK).clip(0, 1)
            ]
            cost = min(size, prompts * (1 - (1 - share) ** (rows / prompts))) + np.mean(searches)
            if cost < best[1] - 1:
                best = size, float(cost)
            size = math.ceil(size * 1.25)
        return best


def _wilson(rate: float, size: float, z: float) -> float:
    """Close to the exact bound, and quick enough to try for every size of audit."""
    rate = min(1.0, rate + 0.5 / size)
    half = z * math.sqrt(rate * (1 - rate) / size + z * z / (4 * size * size))
    return (rate + z * z / (2 * size) + half) / (1 + z * z / size)


class Plan(NamedTuple):
    """A way to finish from here. Costs are in requests to the last model."""

    audit_size: int
    asks: float
    tier: int = 0
    #: Which of the open prompts go to that cheaper model, and what that costs.
    routed: Ints = np.zeros(0, dtype=np.intp)
    routing_cost: float = 0.0

    @property
    def cost(self) -> float:
        return self.asks + self.routing_cost
