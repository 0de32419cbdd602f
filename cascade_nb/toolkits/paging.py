"""Long text in parts, so that a model can read all of it."""

# With its heading, a part stays under the default `max_result_chars`.
PART_CHARS = 16_000
PART_PARAMETER = {"type": "integer", "minimum": 1, "description": "Of a long text; default 1"}


def part_of(text: str, number: int) -> str:
    total = max(1, -(-len(text) // PART_CHARS))
    if not 1 <= number <= total:
        raise ValueError(f"There is no part {number}. The last is part {total}.")
    if total == 1:
        return text
    start = (int(number) - 1) * PART_CHARS
    more = f" Call again with part={number + 1} for more." if number < total else ""
    return f"[Part {number} of {total}.{more}]\n{text[start : start + PART_CHARS]}"
