"""Forty mixed documents become one table, in three cells of a real kernel."""

import json
import re

from tests.support.documents import paragraph, pdf, scan, word
from tests.support.kernel import Kernel

FILLER = "The committee met and took note of the report."


def fact(number):
    return f"Site {number} enrolled {number * 7} patients."


def write_folder(folder):
    """Gives the file and the page of each site's fact."""
    folder.mkdir()
    (folder / "scan.pdf").write_bytes(scan())
    (folder / "damaged.pdf").write_bytes(pdf(fact(99))[:400])
    places = {}
    for number in range(1, 39):
        is_long, kind = number <= 5, ("pdf", "docx", "html", "md", "txt")[number % 5]
        # In a long text, the fact lies in the middle that a single prompt would lose.
        lines = [*[FILLER] * 300 * is_long, fact(number), *[FILLER] * 300 * is_long]
        pages = [FILLER] * 6 * is_long + [fact(number).replace("enrolled", "en-\nrolled"), FILLER]
        if kind == "pdf":
            content = pdf(*pages)
        elif kind == "docx":
            content = word("".join(map(paragraph, lines)))
        else:
            content = ("<p>" if kind == "html" else "\r\n").join(lines).encode()
        (folder / (name := f"site-{number}.{kind}")).write_bytes(content)
        places[number] = name, len(pages) - 1 if kind == "pdf" else 4 if is_long else 1
    return places


def extract(asked):
    """A stand-in for a model. It mends hyphens, and it misquotes site 6 once and site 7 always."""
    text = json.dumps(asked.body).replace("-\\n", "")
    sites = list(dict.fromkeys(map(int, re.findall(r"Site (\d+) enrolled", text))))
    is_wrong = sites == [7] or (sites == [6] and "not in the text" not in text)
    quotes = {
        n: fact(n).replace(" patients", "0 patients" if is_wrong else " patients") for n in sites
    }
    return json.dumps({"value": [{"site": n, "quote": quote} for n, quote in quotes.items()]})


def test_forty_documents_become_one_table_of_checked_quotes(server, tmp_path):
    places, server.script = write_folder(tmp_path / "reports"), extract
    with Kernel(tmp_path) as kernel:
        read = kernel.run('from cascade_nb import *\npages = read_documents("reports")')
        kernel.run("import pydantic\nclass Fact(pydantic.BaseModel):\n site: int\n quote: Quote")
        flags = f"{server.flags} --map pages --output list[Fact] --explode --out facts"
        view = kernel.run(f"%%cascade {flags}\nList the sites.\n{{text}}")
        pages, rows, cuts = json.loads(
            kernel.run(
                "import json\nprint(json.dumps([*(json.loads(one.to_json(orient='records')) "
                "for one in (pages, facts)), [q == pages.text[i][q.start : q.end] "
                "for i, q in facts.quote.dropna().items()]]))"
            ).text
        )
    assert "damaged.pdf, scan.pdf" in read.text
    assert [(r["file"], r["page"]) for r in rows] == [(p["file"], p["page"]) for p in pages]
    found = {row["site"]: (row["file"], row["page"]) for row in rows if row["quote"]}
    assert found == {site: place for site, place in places.items() if site != 7}
    assert cuts == [True] * 37
    errors = {row["file"]: row["error"] for row in rows if row["error"]}
    assert errors.keys() == {"scan.pdf", "damaged.pdf", "site-7.html"}
    assert "OCR" in errors["scan.pdf"] and "not a readable PDF" in errors["damaged.pdf"]
    assert "not in the text" in errors["site-7.html"]
    assert abs(sum(row["cost"] for row in rows) - float(server.bill)) < 1e-9
    assert re.search(r"took note of the report\.\s*</span><b[^>]*>Site 1 enrolled 7", view.html)
