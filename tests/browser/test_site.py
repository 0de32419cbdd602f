"""The built site, opened from disk: nothing is cut off or fetched, and search finds things."""

import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.kernel import ROOT
from tests.support.lab import find_chromium

pytestmark = pytest.mark.skipif(
    not (find_chromium() or os.environ.get("CI")), reason="Install Chromium, or set CHROMIUM."
)
CUT_OFF = """() => [...document.querySelectorAll("article :is(div, p, li, code, table, img)")]
    .filter(one => one.getBoundingClientRect().right > innerWidth
        || (one.scrollWidth > one.clientWidth + 1 && getComputedStyle(one).overflowX != "visible"))
    .map(one => one.textContent.trim().slice(0, 60))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=find_chromium(), args=[offline])


def test_nothing_is_cut_off_or_fetched(site, browser):
    # One page that holds the content of all loads in a fraction of their time.
    article = re.compile(r"(?s)(?<=md-typeset\">)\s*<h1.*(?=</article>)")
    files = set(site.rglob("*.html")) - {site / "404.html"}
    content = "".join(article.search(file.read_text())[0] for file in sorted(files))
    whole = site / "guide" / "whole.html"
    whole.write_text(article.sub(lambda _: content, (site / "guide/sharing.html").read_text()))
    with browser.new_context() as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.route("**/search_index.js", lambda route: route.abort())
        page.goto(whole.as_uri(), timeout=120_000)
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == [], width
        assert [address for address in requests if not address.startswith("file:")] == []
        page.evaluate("""document.querySelector("link[href$='site.css']").remove()""")
        assert page.evaluate(CUT_OFF), "Without our styles, the check must find something."


def test_search(site, browser):
    wanted = {
        "--budget": "reference/magic.html",
        "--max-result-chars": "reference/magic.html",
        "%%cascade": "reference/magic.html",
        "@tool": "reference/tools.html",
        "max_tokens": "reference/names.html",
        "spreadsheet": "guide/",
        "privacy": "guide/hosted-models.html",
    }
    with browser.new_context() as context:
        page = context.new_page()
        page.goto((site / "index.html").as_uri())
        box, results = page.locator(".md-search__input"), page.locator(".md-search-result__item")
        for query, address in wanted.items():
            box.fill("")
            box.press("Backspace")
            expect(results).to_have_count(0)
            box.fill(query)
            box.press("End")
            marked = page.locator("mark", has_text=query.replace("-", "\u2011"))
            expect(results.locator(f"a[href*='{address}']", has=marked).first).to_be_attached()
