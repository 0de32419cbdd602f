import gzip
import itertools
import json
import time

import httpx2
import pytest

from cascade_nb import CommonTools
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.web.hosts import AllowedHosts

KEY = "key-0123456789"


@pytest.fixture
def fetch(site, call):
    async def run(url, seconds=30):
        tools = CommonTools.bundle(allow_hosts=[site.host])
        tools[1].timeout_seconds = seconds
        return await call(tools, "http_fetch", url=url)

    return run


async def test_a_page_arrives_as_text_after_a_redirect(site, fetch):
    html = """<title>Café</title><style>p {}</style><script>let a = "<p>"</script>
        <p>Tea &amp;
        <b>cake</b></p><table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if x:\n  y</pre>R&D"""
    site.page("/new", html.encode("latin-1"), content_type="text/html; charset=iso-8859-1")
    result = await fetch(site.page("/old", status=302, location="/new"))
    assert result.result == "Café\nTea & cake\na | b\n1 | 2\nif x:\n  y\nR&D"


async def test_a_host_that_is_not_allowed_gets_no_request(site, other_site, fetch, call):
    url = other_site.page("/", b"private")
    assert "is not allowed" in (await fetch(url)).error
    redirected = await fetch(site.page("/", status=307, location=url))
    assert f"Redirected. The host '{other_site.host}' is not allowed" in redirected.error
    assert "user name" in (await fetch(f"http://{site.host}@{other_site.host}/")).error
    assert "Allowed: none" in (await call(CommonTools.bundle(), "http_fetch", url=url)).error
    assert other_site.requests == []


@pytest.mark.parametrize(
    ("entry", "url", "is_allowed"),
    [
        ("Example.test", "https://EXAMPLE.test./a", True),
        ("example.test", "http://example.test:8080", True),
        ("example.test", "https://www.example.test", False),
        ("example.test", "https://example.test.other.test", False),
        ("example.test", "https://other.test#example.test", False),
        ("*.example.test", "https://a.b.example.test", True),
        ("*.example.test", "https://notexample.test", False),
        ("example.test:443", "https://example.test", True),
        ("example.test:443", "http://example.test", False),
        ("bücher.test", "https://xn--bcher-kva.test", True),
        ("[::1]:8000", "http://[::1]:8000", True),
    ],
)
def test_matching_of_hosts(entry, url, is_allowed):
    allowed = AllowedHosts(entry)
    if is_allowed:
        assert allowed.check(httpx2.URL(url)) is None
    else:
        with pytest.raises(PermissionError):
            allowed.check(httpx2.URL(url))


@pytest.mark.parametrize("entry", ["https://example.test", "example.test/docs", "*", ""])
def test_an_entry_that_is_not_a_host(entry):
    with pytest.raises(ToolConfigurationError, match="no scheme or path"):
        CommonTools.bundle(allow_hosts=[entry])


async def test_size_is_capped_however_it_is_sent(site, fetch):
    for url in (
        site.page("/declared", content_length=str(10**12)),
        site.page("/endless", itertools.repeat(b"x" * 65536)),
        site.page("/packed", gzip.compress(b"x" * 20_000_000), content_encoding="gzip"),
    ):
        assert "over the limit of 5 MB" in (await fetch(url)).error


async def test_a_slow_drip_ends_at_the_time_out(site, fetch):
    drip = (time.sleep(0.02) or b"x" for _ in itertools.count())
    assert (await fetch(site.page("/", drip), seconds=0.3)).state == "timeout"


async def test_failures_name_their_cause(site, fetch, tmp_path):
    local = (tmp_path / "a.txt").as_uri()
    for url, message in {
        site.page("/gone", status=404): "404 Not Found",
        site.page("/loop", status=302, location="/loop"): "more than 5 times",
        site.page("/picture", content_type="image/png"): "image/png, which is not text",
        site.page("/short", b"x", content_length="9"): "The request failed",
        site.page("/file", status=302, location=local): "must start with http",
        local: "must start with http",
    }.items():
        assert message in (await fetch(url)).error


def test_web_search_needs_a_key(tmp_path):
    names = ["read_document", "http_fetch", "calculator"]
    assert [tool.name for tool in CommonTools.bundle()] == names
    (tmp_path / ".env").write_text(f"SERPER_API_KEY={KEY}\n")
    assert [tool.name for tool in CommonTools.bundle()] == [*names, "web_search"]


@pytest.mark.parametrize(
    ("variable", "reply", "header", "body"),
    [
        (
            "TAVILY_API_KEY",
            {"results": [{"title": "T", "url": "u", "content": "S", "score": 0.9}] * 3},
            ("Authorization", f"Bearer {KEY}"),
            {"query": 'a "b" & c', "max_results": 2},
        ),
        (
            "SERPER_API_KEY",
            {"organic": [{"title": "T", "link": "u", "snippet": "S", "position": 1}] * 3},
            ("X-API-KEY", KEY),
            {"q": 'a "b" & c', "num": 2},
        ),
    ],
)
async def test_web_search(site, call, monkeypatch, variable, reply, header, body):
    monkeypatch.setenv(variable, KEY + "\n")
    tools = CommonTools.bundle(search_url=site.page("/search", json.dumps(reply).encode()))
    result = await call(tools, "web_search", query='a "b" & c', max_results=2)
    assert result.result == [{"title": "T", "url": "u", "snippet": "S"}] * 2
    [(_, headers, sent)] = site.requests
    assert (headers[header[0]], sent) == (header[1], body)


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, "Check TAVILY_API_KEY"), (429, "later"), (307, "307"), (200, "not a list of results")],
)
async def test_a_failed_search_keeps_the_key(site, other_site, call, monkeypatch, status, message):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    url = site.page("/", f"Bad key {KEY}".encode(), status, location=other_site.page("/"))
    error = (await call(CommonTools.bundle(search_url=url), "web_search", query="a")).error
    assert message in error and KEY not in error and other_site.requests == []
