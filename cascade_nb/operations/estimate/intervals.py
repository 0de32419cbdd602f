"""Prediction-powered estimates with a tuned weight (PPI++), and intervals that hold with few rows.

The estimate is the gold rows' mean, plus a weight times the gap between the model's mean on the
other rows and on the gold rows. For a share, the best weight makes that a weighted sum of two
shares: among the gold rows that the model gave the label, and among the rest. The usual normal
interval fails where those counts are small, so a share's interval comes from their likelihood.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr, stdtrit

Array = NDArray[np.float64]
#: With fewer gold rows, too little is known of the spread of a number's errors.
FEWEST_FOR_A_MEAN = 20
_HALVINGS = 40


class Interval(NamedTuple):
    estimate: Array
    low: Array
    high: Array


class Strata(NamedTuple):
    """Counts for many shares at once. Row 0 is where the model gave the label, and row 1 is not."""

    rows: Array
    gold: Array
    #: The gold rows that truly have the label.
    hits: Array

    def with_gold_times(self, factor: float) -> "Strata":
        return Strata(self.rows, self.gold * factor, self.hits * factor)


def _z(certainty: float) -> float:
    return NormalDist().inv_cdf((1 + certainty) / 2)


def _ratio(top: Array, bottom: Array, otherwise: Array | float = 0.0) -> Array:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def _lowest(weights: Array, hits: Array, gold: Array, z: float) -> Array:
    """The least weighted sum of the strata's shares that their counts do not reject.

    The likeliest shares for each lower sum lie on one path, along which `pull` grows. A sum is
    rejected only if the score test and the likelihood-ratio test both reject it, since the first
    is too bold next to a count of one, and the second next to a count of none.
    """
    seen = _ratio(hits, gold)

    def shares_at(pull: Array) -> Array:
        force = pull * weights
        root = np.sqrt(np.maximum((force + gold) ** 2 - 4 * force * hits, 0))
        return _ratio(2 * hits, force + gold + root)

    below, above = np.full(hits.shape[1:], -10.0), np.full(hits.shape[1:], 40.0)
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        shares = np.clip(shares_at(np.exp(middle)), 0, 1)
        score = np.exp(middle) * (weights * (seen - shares)).sum(0)
        divergence = rel_entr(hits, gold * shares) + rel_entr(gold - hits, gold * (1 - shares))
        is_rejected = np.minimum(score, 2 * divergence.sum(0)) > z**2
        below, above = np.where(is_rejected, below, middle), np.where(is_rejected, middle, above)
    lowest: Array = (weights * shares_at(np.exp(above))).sum(0)
    return lowest


def plain_shares(hits: Array, rows: Array, certainty: float) -> Interval:
    """From one sample, with no model."""
    one, z = np.ones((1, *hits.shape)), _z(certainty)
    low, rest = (_lowest(one, counts[None], rows[None], z) for counts in (hits, rows - hits))
    return Interval(_ratio(hits, rows, np.nan), low, 1 - rest)


def corrected_shares(strata: Strata, certainty: float) -> Interval:
    rows, gold, hits = strata
    alone, z = plain_shares(hits.sum(0), gold.sum(0), certainty), _z(certainty)
    weights = rows / rows.sum(0)
    # A stratum with no gold row gives the model no weight, and the interval allows it any share.
    shares = _ratio(hits, gold, alone.estimate)
    estimate = (weights * shares).sum(0)
    low, high = _lowest(weights, hits, gold, z), 1 - _lowest(weights, gold - hits, gold, z)

    # The rows are a sample too, so the strata's weights have an error of their own.
    flagged = plain_shares(rows[0], rows.sum(0), certainty)
    moves = (shares[0] - shares[1]) * (np.stack([flagged.low, flagged.high]) - weights[0])
    low = estimate - np.hypot(estimate - low, moves.min(0))
    high = estimate + np.hypot(high - estimate, moves.max(0))
    corrected = estimate, np.clip(low, 0, 1), np.clip(high, 0, 1)
    is_all_gold = gold.sum(0) >= rows.sum(0)
    return Interval(*np.where(is_all_gold, alone, corrected))


def plain_mean(values: Array, certainty: float) -> tuple[float, float, float]:
    if len(values) < 2:
        return (float(values[0]) if len(values) else np.nan), np.nan, np.nan
    mean, error = float(values.mean()), float(values.std(ddof=1)) / len(values) ** 0.5
    reach = float(stdtrit(len(values) - 1, (1 + certainty) / 2)) * error
    return mean, mean - reach, mean + reach


def corrected_mean(
    truth: Array, on_gold: Array, on_rest: Array, certainty: float, factor: float = 1
) -> tuple[float, float, float]:
    """`factor` gives the interval that so many times the gold rows would."""
    if len(truth) < FEWEST_FOR_A_MEAN or not truth.std():
        return plain_mean(truth, certainty)[0], np.nan, np.nan
    gold, z = len(truth) * factor, _z(certainty)
    rest = len(truth) + len(on_rest) - gold
    weight = shift = error_of_rest = 0.0
    if rest >= 1 and (spread := float(np.concatenate([on_gold, on_rest]).var(ddof=1))):
        best = float(np.cov(truth, on_gold)[0, 1]) / ((1 + gold / rest) * spread)
        weight = min(1.0, max(0.0, best))
        shift = weight * float(on_rest.mean() - on_gold.mean())
        error_of_rest = weight**2 * spread / rest
    errors = truth - weight * on_gold
    errors -= errors.mean()
    # A good model's few errors may all lie outside the sample. As Wilson's interval does for a
    # share, this adds z² rows' worth of the spread that there would be with no model.
    variance = (errors.var(ddof=2) + z**2 * truth.var() / gold) / gold + error_of_rest
    reach = float(stdtrit(gold - 2, (1 + certainty) / 2)) * float(variance) ** 0.5
    # A sample tends to lack its long tail, so that side gains the Cornish-Fisher term for skew.
    lean = (2 * z**2 + 1) / 6 * float((errors**3).mean() / variance) / gold**2
    estimate = float(truth.mean()) + shift
    return estimate, estimate - reach + min(lean, 0), estimate + reach + max(lean, 0)
