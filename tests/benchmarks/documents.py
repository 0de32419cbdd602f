"""Reading and searching 1,000 pages: `python -m tests.benchmarks.documents`."""

import itertools
import random
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import pypdf

from cascade_nb import document_tools, read_documents
from tests.benchmarks.measure import exit_if_missed, judge
from tests.support.documents import pdf

FILES, PAGES_EACH = 10, 100
draw = random.Random(0)
# As in prose, a word's frequency falls with its rank, so the commonest are on every page.
WORDS = ["".join(draw.choices("etaoinshrdlucmfw", k=draw.randint(2, 9))) for _ in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def line():
    return " ".join(draw.choices(WORDS, cum_weights=WEIGHTS, k=12))


def write(file, pages):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(pdf(*("\n".join(line() for _ in range(40)) for _ in range(pages))))
    return file


def seconds(work, *arguments):
    """CPU time, so that other load on the machine counts for little."""
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def with_pypdf(file):
    return [page.extract_text() for page in pypdf.PdfReader(file).pages]


def main(folder):
    files = [write(folder / "many" / f"{number}.pdf", PAGES_EACH) for number in range(FILES)]
    long = write(folder / "long.pdf", FILES * PAGES_EACH)
    assert read_documents(files[0]).text.tolist() == [text.strip() for text in with_pypdf(files[0])]

    # The two take turns, so that a change in the machine's load falls on both.
    pairs = [(seconds(read_documents, file), seconds(with_pypdf, file)) for file in files]
    ours, theirs = map(sum, zip(*pairs, strict=True))
    print(f"1,000 pages in ten files: {ours:.1f} s, and {theirs:.1f} s with pypdf alone")
    judge("times pypdf's own", ours / theirs, most=1.3)
    growth = seconds(read_documents, long) / (ours / FILES)
    own_growth = seconds(with_pypdf, long) / (theirs / FILES)
    print(f"A file of 1,000 pages against 100: {growth:.1f}, and {own_growth:.1f} for pypdf")
    # Linear work gives 10 give or take the noise, so only a clear excess fails the benchmark.
    judge("that growth", growth, most=11)

    search = document_tools(folder / "many")[0].handler
    print(f"The first search, which reads the folder: {seconds(search, line()):.1f} s")
    times = [1000 * seconds(search, line()) for _ in range(100)]
    print(f"100 questions of 12 words: median {statistics.median(times):.1f} ms")
    judge("the slowest, in ms", max(times), most=50)

    with open(huge := folder / "huge.pdf", "wb") as file:
        file.truncate(10**11)
    with warnings.catch_warnings(action="ignore"):
        judge("refusing 100 GB, in ms", 1000 * seconds(read_documents, huge), most=50)
    exit_if_missed()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
