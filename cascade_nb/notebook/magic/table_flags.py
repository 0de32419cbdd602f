"""The flags of `--map`. Each is the argument of the same name of `Agent.map` or `evaluate`."""

from typing import NamedTuple


class TableFlag(NamedTuple):
    name: str
    #: What it takes: nothing, a whole number in a range, a share ("P"), or text with this name.
    takes: range | str | None
    help: str
    #: Whether `%cascade config` can make it a default.
    lasting: bool = False


_ANY = 10**9 + 1
TABLE_FLAGS = [
    TableFlag("map", "DF", "run once for each row"),
    TableFlag("concurrency", range(1, 1001), "rows at a time (default 8)", lasting=True),
    TableFlag("sample", range(1, _ANY), "run N rows and project the whole cost"),
    TableFlag("seed", range(_ANY), "make --sample a random one"),
    TableFlag("details", None, "add each row's prompt, reply, model and tokens", lasting=True),
    TableFlag("repeats", range(1, _ANY), "N independent draws for each row"),
    TableFlag("retry_failed", None, "ask again for the rows that failed"),
    TableFlag("flatten", None, "make a column of each nested field", lasting=True),
    TableFlag("explode", None, "make a row of each item of a list answer"),
    TableFlag("join", None, "put the input's columns before the answers"),
    TableFlag("agree", "P", "ask only enough rows to certify this agreement"),
    TableFlag("certainty", "P", "how sure that certificate is (default 0.95)"),
    TableFlag("embed", None, "give the classifier of --agree sentence embeddings"),
    TableFlag("truth", "COLUMN", "score the answers against this column"),
    TableFlag("field", "NAME", "the field of the answer that --truth scores"),
    TableFlag("calls", "COLUMN", "score the tool calls against this column"),
    TableFlag("check", "a,b", "score each run with these functions of (row, result)"),
    TableFlag("stubs", "VAR", "a dict of what stands in for each tool in a test"),
    TableFlag("after", "COLUMN", "each case goes on from the result in this column"),
    TableFlag("compare", "A,B", "the models or agents to score"),
    TableFlag("prompts", "a,b", "the variables that hold the prompts to score"),
]
