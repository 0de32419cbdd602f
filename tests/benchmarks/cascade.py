"""SmolLM2-360M, then 1.7B, on BFCL: `python -m tests.benchmarks.cascade`.

The signal and its threshold are chosen on the tuning cases, from the cheap model's drafts alone.
The other cases then go through `Agent`, with each model's real reply read from the cache.
"""

import math
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from cascade_nb import Agent, Reply, events
from cascade_nb.models.confidence import call_confidence
from cascade_nb.providers.local import unload
from cascade_nb.providers.local.provider import LocalProvider
from tests.benchmarks.cascade_cases import load_cases
from tests.benchmarks.cascade_drafts import CHEAP, STRONG, draft_of
from tests.benchmarks.cascade_signals import SIGNALS, all_argument_tokens

TUNING_CASES, REPORTED_CASES = 100, 120
TARGET_SAVING, TARGET_ACCURACY = 0.30, 0.95
PLOT = Path(__file__).parents[2] / "docs" / "images" / "cascade-benchmark.png"


class Recorded(LocalProvider):
    """Gives the model's cached draft. What would follow the call is not scored or counted."""

    def __init__(self, config, draft):
        super().__init__(config)
        self.draft = draft

    async def prepare(self, context):
        pass

    async def complete(self, request, context):
        if len(request.messages) > 1:
            return Reply("Done.")
        draft = self.draft
        sureness = call_confidence(draft.tokens) if request.logprobs else None
        return Reply(draft.content, draft.calls, draft.finish, draft.usage, sureness)


class Outcome(NamedTuple):
    """An entry for each case."""

    right: np.ndarray
    cost: np.ndarray
    escalated: np.ndarray


def run(cases, *tiers, min_confidence=None):
    rows = []
    for case in cases:
        models = [Recorded(config, draft_of(config, case)) for config in tiers]
        agent = Agent(model=models, tools=[case.tool], min_confidence=min_confidence)
        result = agent.run_sync(case.question)
        calls = [call for message in result.messages for call in message.tool_calls]
        charges = [e for e in result.events if isinstance(e, events.Charged) and e.usage]
        rows.append((case.is_right(calls), float(sum(e.money for e in charges)), result.cascaded))
    return Outcome(*map(np.array, zip(*rows, strict=True)))


def at_random(cheap, strong, cost):
    """What to expect if a coin picks one model for each case, weighted to cost this much."""
    share = (cost - cheap.cost.sum()) / (strong.cost.sum() - cheap.cost.sum())
    right = (1 - share) * cheap.right + share * strong.right
    return Outcome(
        right, (1 - share) * cheap.cost + share * strong.cost, np.full(len(right), share)
    )


def choose_threshold(cases):
    """Accept enough drafts to save the target, if the strong model read as many tokens."""
    drafts = [draft_of(CHEAP, case) for case in cases]
    right = np.array([case.is_right(d.calls) for case, d in zip(cases, drafts, strict=True)])
    accepted_share = TARGET_SAVING + CHEAP.price[0] / STRONG.price[0]
    print(f"Tuning: {right.sum()} of {len(cases)} cheap drafts are right")
    scores, aucs = {}, {}
    for name, signal in SIGNALS.items():
        pairs = zip(drafts, cases, strict=True)
        score = scores[signal] = np.array([signal(d, c) if d.calls else -1 for d, c in pairs])
        aucs[signal] = (np.sign(score[right, None] - score[~right]).mean() + 1) / 2
        print(f"  AUC {aucs[signal]:.2f}  {name}")
    if max(aucs, key=aucs.get) is not all_argument_tokens:
        print("  The best signal is no longer the one that min_confidence uses.")
    return float(f"{np.quantile(scores[all_argument_tokens], 1 - accepted_share):.1g}")


def wilson(right):
    n, p, z = len(right), fmean(right), 1.96
    centre, half = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return (centre - half) / (1 + z * z / n), (centre + half) / (1 + z * z / n)


def ratio(top, bottom):
    """A ratio of sums, with a paired bootstrap interval."""
    picks = np.random.default_rng(0).integers(len(top), size=(10_000, len(top)))
    low, high = np.quantile(top[picks].sum(1) / bottom[picks].sum(1), [0.025, 0.975])
    return f"{top.sum() / bottom.sum():.0%} ({low:.0%} to {high:.0%})"


def plot(named, curve, strong):
    def point(outcome):
        return 100 * outcome.cost.sum() / strong.cost.sum(), 100 * outcome.right.mean()

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    floor = TARGET_ACCURACY * point(strong)[1]
    axes.fill_between([0, 100 * (1 - TARGET_SAVING)], floor, 100, color="#e3f1e3", label="target")
    axes.plot(*zip(*map(point, curve), strict=True), color="grey", label="every threshold")
    for (name, outcome), marker in zip(named.items(), "sD^ox", strict=True):
        (x, y), (low, high) = point(outcome), wilson(outcome.right)
        errors = [[y - 100 * low], [100 * high - y]]
        axes.errorbar(x, y, errors, fmt=marker, capsize=3, elinewidth=0.8, label=name)
    axes.set(xlabel="cost, % of the 1.7B alone", ylabel="right calls, %", xlim=0, ylim=(40, 100))
    axes.set_title(f"{len(strong.right)} held-out BFCL cases, with 95% intervals")
    axes.legend(loc="lower right", fontsize="small")
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=110)


def main():
    cases = load_cases(TUNING_CASES + REPORTED_CASES)
    threshold, reported = choose_threshold(cases[:TUNING_CASES]), cases[TUNING_CASES:]
    cheap = run(reported, CHEAP)
    unload()
    strong = run(reported, STRONG)
    ours = run(reported, CHEAP, STRONG, min_confidence=threshold)
    by_coin = at_random(cheap, strong, ours.cost.sum())
    named = {
        "360M alone": cheap,
        "1.7B alone": strong,
        "cascade, no threshold": run(reported, CHEAP, STRONG),
        f"cascade, min_confidence={threshold}": ours,
        "routed at random": by_coin,
    }
    print("| | right | accuracy | of the 1.7B's accuracy | of its cost | escalated |")
    for name, outcome in named.items():
        low, high = wilson(outcome.right)
        print(
            f"| {name} | {outcome.right.sum():.0f} | {outcome.right.mean():.0%} ({low:.0%} to "
            f"{high:.0%}) | {ratio(outcome.right, strong.right)} | "
            f"{ratio(outcome.cost, strong.cost)} | {outcome.escalated.sum():.0f} |"
        )
    print(f"The cascade's accuracy, of random routing's: {ratio(ours.right, by_coin.right)}")
    for config in (CHEAP, STRONG):
        drafts = [draft_of(config, case) for case in reported]
        print(
            f"{config.name}: {fmean(d.token_count for d in drafts):.0f} tokens and "
            f"{fmean(d.seconds for d in drafts):.1f} s a case; "
            f"no call in {sum(not d.calls for d in drafts)}"
        )
    steps = {call_confidence(draft_of(CHEAP, case).tokens) or 0 for case in reported} | {1}
    plot(named, [run(reported, CHEAP, STRONG, min_confidence=t) for t in sorted(steps)], strong)


if __name__ == "__main__":
    main()
