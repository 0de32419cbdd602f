"""Embeddings and edits: `python -m tests.benchmarks.cascade_embedded FOLDER [PART ...]`.

FOLDER is as for `cascade_certified`, and no model is asked. The parts are `rows`, `guarantee`,
`changes`, `unseen` and `speed`.
"""

import ast
import importlib.util
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import onnxruntime

from cascade_nb.operations.certify import embedding
from cascade_nb.operations.certify.carrying import Snapshot
from cascade_nb.operations.certify.method import LAST
from cascade_nb.providers.local.machine import thread_count
from tests.benchmarks.cascade_labels import AGREE, CHANGES, Case, read, run, with_noise
from tests.benchmarks.measure import exit_if_missed, judge

#: The method was tuned on other seeds, and never on the docstrings.
SEEDS = range(10, 13)
TARGETS = {"clinc-domains": 0.07, "banking77": 0.22}
LIBRARIES = ("matplotlib", "pandas", "sklearn", "sqlalchemy", "IPython")


def quiet(*_):
    pass


def embedded(case):
    vectors = embedding.embed(case.texts, quiet, print)
    return case._replace(vectors=dict(zip(case.texts, vectors, strict=True)))


def docstrings():
    """The first paragraphs of some installed libraries' docstrings, labelled with the library."""
    labels = {}
    for name in LIBRARIES:
        folder, texts = Path(importlib.util.find_spec(name).origin).parent, {}
        for file in sorted(folder.rglob("*.py")):
            if len(texts) < 600 and "tests" not in file.parts:
                for node in ast.walk(ast.parse(file.read_bytes())):
                    if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node)):
                        texts[" ".join(text.split("\n\n")[0].split())] = name
        labels |= texts
    return Case(list(labels), labels)


def asked(case):
    runs = [run(case, seed) for seed in SEEDS]
    shares = [one.asked[LAST] / len(case.texts) for one in runs]
    lowest = min(one.agreement for one in runs)
    said = f"{fmean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%}), agreement {lowest:.1%}+"
    return fmean(shares), said


def rows(folder):
    for name, target in TARGETS.items():
        share, said = asked(embedded(read(folder / f"{name}.csv")))
        print(f"{name}: {said}", flush=True)
        judge("share asked", share, most=target)


def unseen(folder):
    case = docstrings()
    print(f"{len(case.texts):,} docstrings, by their words: {asked(case)[1]}")
    print(f"with embeddings: {asked(embedded(case))[1]}", flush=True)


def _some(whole, size, noise, seed):
    random = np.random.default_rng([seed, 1])
    texts = random.choice(list(whole.labels), size, replace=False).tolist()
    case = whole._replace(texts=texts, labels={text: whole.labels[text] for text in texts})
    return with_noise(case, noise, random)


def guarantee(folder):
    whole = embedded(read(folder / "clinc-domains.csv"))
    print("| labels at random | runs | missed | bound too high | lowest agreement | asked |")
    for noise, count in ((0, 20), (0.05, 20), (0.1, 59)):
        runs = [run(_some(whole, 2000, noise, seed), seed) for seed in range(100, 100 + count)]
        missed = sum(one.agreement < AGREE for one in runs)
        print(
            f"| {noise:.0%} | {len(runs)} | {missed} | {sum(map(_is_false, runs))} | "
            f"{min(one.agreement for one in runs):.1%} | "
            f"{fmean(one.asked[LAST] for one in runs) / 2000:.0%} |",
            flush=True,
        )


def _is_false(done):
    return done.agreement + 1e-9 < 1 - done.method.open_wrong / len(done.case.texts)


def changes(folder):
    whole, results = read(folder / "clinc-domains.csv"), {}
    for seed in SEEDS:
        case = _some(whole, 7500, 0, seed)
        first = run(case._replace(texts=case.texts[:5000]), seed)
        results.setdefault("the first run", []).append((first.asked[LAST], first))
        for name, change in CHANGES.items():
            changed = case._replace(texts=change(first, case.texts[5000:]))
            after = run(changed, seed, earlier=Snapshot.of(first.method))
            results.setdefault(name, []).append((len(after.sent - first.sent), after))
    print("| change | requests | bound too high | lowest agreement |")
    for name, each in results.items():
        sent, runs = zip(*each, strict=True)
        lowest = min(one.agreement for one in runs)
        print(
            f"| {name} | {min(sent)} to {max(sent)} | {sum(map(_is_false, runs))} | {lowest:.1%} |"
        )
    judge("requests after one edit", max(sent for sent, _ in results["one row edited"]), most=25)


def speed(folder):
    """Ours does everything. The baseline only runs a loaded model on ready, sorted batches."""
    texts = list(read(folder / "banking77.csv").labels)[:3000]
    files = embedding.model_files(quiet)
    tokenizer = embedding.Encoder(files)._tokenizer
    ids = sorted((tokenizer.encode(text).ids for text in texts), key=len)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(files[0], options)

    def bare(size):
        batches = []
        for some in (ids[at : at + size] for at in range(0, len(ids), size)):
            padded = np.array([[*one, *[0] * (len(some[-1]) - len(one))] for one in some])
            inputs = {"input_ids": padded, "attention_mask": np.sign(padded)}
            batches.append(inputs | {"token_type_ids": padded * 0})
        start = time.perf_counter()
        for inputs in batches:
            session.run(None, inputs)
        return time.perf_counter() - start

    def ours():
        with tempfile.TemporaryDirectory() as empty:
            embedding.vectors_file = lambda: Path(empty, "vectors.sqlite")
            start = time.perf_counter()
            embedding.embed(texts, quiet, print)
            return time.perf_counter() - start

    times = [(ours(), {size: bare(size) for size in (8, 32, 128)}) for _ in range(2)]
    mine, best = min(one for one, _ in times), min(min(each.values()) for _, each in times)
    print(f"{len(texts):,} texts, {thread_count()} of {os.cpu_count()} threads: {times}")
    judge("ours / onnxruntime's best", mine / best, most=1.2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rows, guarantee, changes, unseen, speed)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
    exit_if_missed()
