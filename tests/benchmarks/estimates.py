"""How often `estimate`'s intervals hold the truth, beside the textbook one and the gold rows alone.

python -m tests.benchmarks.estimates [RUNS [SEED]]
"""

import sys

import numpy as np
from scipy import stats

from cascade_nb.operations.estimate import intervals

ROWS, Z = 20_000, stats.norm.ppf(0.975)
#: The true share, the model's hit rate, its rate of false alarms, and the gold rows.
SHARES = {
    "biased": (0.1, 0.9, 0.11, 400),
    "good": (0.1, 0.95, 0.005, 100),
    "rare label": (0.02, 0.9, 0.01, 100),
    "perfect": (0.1, 1, 0, 100),
    "perfect, rare label": (0.02, 1, 0, 100),
    "useless": (0.1, 0.48, 0.48, 400),
    "useless, rare label": (0.02, 0.3, 0.3, 100),
    "8 gold rows": (0.3, 0.9, 0.1, 8),
}


def _ratings(random, size, wrong):
    truth = random.choice([1.0, 2, 3, 4, 5], size, p=[0.1, 0.05, 0.1, 0.25, 0.5])
    return truth, np.where(random.random(size) < wrong, random.integers(1, 6, size), truth)


def _noisy(truth, random, noise):
    return truth, truth * np.exp(random.normal(0.1, noise, len(truth)))


#: What draws the truth and the model's value, the true mean, and the gold rows.
MEANS = {
    "ratings, good": (lambda r, n: _ratings(r, n, 0.03), 4.0, 100),
    "ratings, perfect": (lambda r, n: _ratings(r, n, 0), 4.0, 100),
    "ratings, useless": (lambda r, n: _ratings(r, n, 1), 4.0, 100),
    "ratings, 20 gold rows": (lambda r, n: _ratings(r, n, 0.3), 4.0, 20),
    "log-normal, good": (lambda r, n: _noisy(r.lognormal(0, 1, n), r, 0.3), np.exp(0.5), 100),
    "log-normal, useless": (lambda r, n: r.lognormal(0, 1, (2, n)), np.exp(0.5), 100),
}


def share_runs(share, hit, alarm, gold, runs, random, rows=ROWS):
    """Our coverage, our width over Wilson's on the gold rows alone, and the textbook's coverage."""
    cells = [share * hit, (1 - share) * alarm, share * (1 - hit), (1 - share) * (1 - alarm)]
    sample, rest = (random.multinomial(n, cells, runs).T * 1.0 for n in (gold, rows - gold))
    in_gold, hits = sample[::2] + sample[1::2], sample[::2]
    strata = intervals.Strata(in_gold + rest[::2] + rest[1::2], in_gold, hits)
    estimate, low, high = intervals.corrected_shares(strata, 0.95)
    seen = hits.sum(0) / gold
    wilson = 2 * Z * np.sqrt(seen * (1 - seen) / gold + Z**2 / (4 * gold**2)) / (1 + Z**2 / gold)
    within = hits / np.maximum(in_gold, 1)
    variance = (in_gold * within * (1 - within)).sum(0) / gold**2
    variance += (within[0] - within[1]) ** 2 * share * (1 - share) / rows
    textbook = np.abs(estimate - share) <= Z * np.sqrt(variance)
    covered = (low <= share) & (share <= high)
    return covered.mean(), (high - low).mean() / wilson.mean(), textbook.mean()


def mean_runs(draw, mean, gold, runs, random, rows=2000):
    """As `share_runs`, with Student's interval on the gold rows alone for both baselines."""
    outcomes = []
    for _ in range(runs):
        truth, model = draw(random, rows)
        _, low, high = intervals.corrected_mean(truth[:gold], model[:gold], model[gold:], 0.95)
        _, least, most = intervals.plain_mean(truth[:gold], 0.95)
        outcomes.append([low <= mean <= high, high - low, most - least, least <= mean <= most])
    covered, width, alone, plain = np.mean(outcomes, axis=0)
    return covered, width / alone, plain


def main(runs=10_000, seed=0):
    random = np.random.default_rng(seed)
    print("case | covered | width | the baseline covered")
    for cases, play in ((SHARES, share_runs), (MEANS, mean_runs)):
        for name, case in cases.items():
            print("{} | {:.1%} | {:.2f} | {:.1%}".format(name, *play(*case, runs, random)))
    settings = [
        (10 ** random.uniform(-2.5, -0.3), *random.beta([4, 0.4], [0.6, 4]), int(gold))
        for gold in 10 ** random.uniform(0.5, 3, 200)
    ]
    covered = [share_runs(*case, runs // 2, random)[0] for case in settings]
    print(f"{len(settings)} random settings of a share: the least covered was {min(covered):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
