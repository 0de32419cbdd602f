"""`evaluate` on real models and public labels: python -m tests.benchmarks.labels FILE [MODEL ...]

FILE is CLINC150 (Larson et al., 2019; CC BY 3.0) as a CSV of `text` and `label`, with each intent
replaced by its domain. The prompt was written once, before any run, and not tuned.
"""

import sys
from typing import Literal

import pandas as pd

from cascade_nb import evaluate

ROWS = 200
PROMPT = "Which topic is this request to a voice assistant about?\n\nRequest: {text}"


def main(file, *models):
    gold = pd.read_csv(file)
    topic = Literal[tuple(sorted(gold.label.unique()))]
    models = list(models) or ["local/360m", "local/3b"]
    scores = evaluate(
        gold, PROMPT, "label", models, topic, sample=ROWS, seed=0, concurrency=1, replay=False
    )
    print(scores)
    for name, matrix in scores.confusions.items():
        print(name, "answered", matrix.sum().sort_values(ascending=False).head(3).to_dict())


if __name__ == "__main__":
    main(*sys.argv[1:])
