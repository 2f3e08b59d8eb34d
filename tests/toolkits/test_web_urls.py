import asyncio
import gzip
import re
from contextlib import suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.permissions.effects import get_host_requirement
from orchestrator.protocol.approval import Answer
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.web.http import build_fetch_effect, parse_url
from tests.support.site import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    """A site that the permission check treats as a different host."""
    with Site("localhost") as site:
        yield site


def interrupt_call(tools, call, is_ready):
    async def run_scenario():
        task = asyncio.create_task(tools.run_call_batch(call))
        async with asyncio.timeout(20):
            while not is_ready():
                await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    tools.loop.run(run_scenario())


def test_html_becomes_markdown_with_absolute_links(tools, site):
    html = """<title>Café</title><style>p {}</style><script>hidden()</script><h1>Use</h1>
    <p>See <a href="../b">snake_case</a> <img alt="dot" src="data:image/png;base64,AA"></p><pre>if x:\n    y()</pre>"""
    text = tools("read_url", url=site.add_page("/docs/a", html, "text/html; charset=utf-8")).text
    assert text == f"Title: Café\n\n# Use\n\nSee [snake_case]({site.url}/b) ![dot](<>)\n\n```\nif x:\n    y()\n```"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<table><tr><th colspan=2>a<tr><td rowspan=2>b|c<td>d</table>", "| a |  |\n| --- | --- |\n| b\\|c | d |"),
        ("<table><tr><td rowspan=2>a<td>b<tr><td>c<tr><td>d", "| a | b |\n| --- | --- |\n|  | c |\n| d |  |"),
        ("<table><tr><td rowspan=30>a<td>b<tr><td>c", "| a | b |\n| --- | --- |\n|  | c |"),
        ("<table><tr><td>1<td><pre>if a:\n    b</pre></table>", "1\n\n```\nif a:\n    b\n```"),
        ("<table><tr><td><h1>a</h1><table><tr><td>b<td>c</table></table>", "# a\n\n| b | c |\n| --- | --- |"),
        ("2<sup>31</sup> or 2<sup>n-1</sup>", "2^31 or 2^(n-1)"),
        ("<table><tr><td colspan=999999>a</table>", "| a |\n| --- |"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
        ("<pre class=language-py>a * b</pre>", "```py\na * b\n```"),
        ('<a href="javascript:run()">a</a><template>b</template><svg><text>c</text></svg>', "a"),
        ('<base href="https://example.com/x/"><a href=y>a</a>', "[a](https://example.com/x/y)"),
        ('<base href="http://["><p>a', "a"),
        ('<a href="http://[">a</a>', "[a](http://\\[)"),
    ],
)
def test_html_structure_is_preserved(tools, site, html, expected):
    assert tools("read_url", url=site.add_page("/a", html, "text/html")).text == expected


@pytest.mark.parametrize(
    ("content", "media_type", "expected"),
    [
        ('{"a":  "<b>é</b>"}'.encode(), "application/json", '{"a":  "<b>é</b>"}'),
        ("\ufeffé\n".encode(), "application/octet-stream", "é\n"),
        ("привет".encode("koi8-r"), "text/plain; charset=KOI8-R", "привет"),
        ("wide".encode("utf-16-le"), "text/plain; charset=UTF-16LE", "wide"),
        (b"plain", "text/plain; charset=unheard-of", "plain"),
        ('<meta charset="shift_jis">日本語'.encode("shift_jis"), "text/html", "日本語"),
        ("<p>é".encode(), "text/html; charset=unheard-of", "é"),
        (b"<div>" * 20_000 + b"deep", "text/html", "deep"),
        (b"", "text/html", "(It has no text. Scripts are not run.)"),
    ],
    ids=range(9),
)
def test_text_is_decoded_with_its_charset(tools, site, content, media_type, expected):
    assert tools("read_url", url=site.add_page("/a", content, media_type)).text == expected


@pytest.mark.parametrize(("content", "media_type"), [(b"%PDF-1.7", "application/pdf"), (b"PK\0\0", "application/zip")])
def test_binary_content_is_reported_with_its_type_and_size(tools, site, content, media_type):
    assert (
        f"binary file ({media_type}, {len(content)} B)"
        in tools("read_url", url=site.add_page("/a", content, media_type)).text
    )


def test_a_long_page_is_paginated_from_one_request(tools, site):
    page_text = "".join(f"line {number}\n" for number in range(700)) + "é" * 3000
    url, parts, offset = site.add_page("/a", page_text), [], 0
    while offset is not None:
        tools.max_result_chars = 700 + 100 * len(parts)
        text = tools("read_url", url=url, offset=offset).text
        assert len(text) <= tools.max_result_chars
        footer = re.search(r"\n\[Characters .* offset=(\d+)\.\]$", text)
        parts.append(text[: footer.start()] if footer else text)
        offset = footer and int(footer[1])
    assert "".join(parts) == page_text
    assert len(site.received_requests) == 1
    assert "past the end" in tools("read_url", url=url, offset=10**6).text
    assert tools("read_url", url=site.add_page("/a", "new")).text == "new"


def test_a_workspace_module_is_not_imported_to_convert_a_page(tools, site, project):
    (project / "turbohtml.py").write_text("raise SystemExit(1)")
    assert tools("read_url", url=site.add_page("/a", "<b>hi</b>", "text/html")).text == "**hi**"


def test_a_slow_conversion_is_killed_on_timeout_or_interrupt(tools, site, monkeypatch):
    start_process = asyncio.create_subprocess_exec

    async def start_suspended_process(*argv, **options):
        process = await start_process(*argv, **options)
        psutil.Process(process.pid).suspend()
        return process

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start_suspended_process)

    def list_converter_processes():
        return [child for child in psutil.Process().children() if "web.html_to_markdown" in " ".join(child.cmdline())]

    url = site.add_page("/a", "<p>x</p>", "text/html")
    interrupt_call(tools, ("read_url", {"url": url}), list_converter_processes)
    assert not list_converter_processes()
    tools.restart_controller(web_timeout=1)
    assert "to Markdown timed out" in tools("read_url", url=url).text
    assert not list_converter_processes()


@pytest.mark.parametrize("call", [{"tool": "read_url"}, {"tool": "download_url", "path": "a"}])
def test_a_redirect_to_another_host_requires_approval(tools, site, other_site, call):
    tools.restart_controller(yolo=False, allow=["read_url(127.0.0.1)", "edit"])
    arguments = {name: value for name, value in call.items() if name != "tool"}
    result = tools(call["tool"], url=site.add_redirect("/a", other_site.add_page("/b", "far")), **arguments)
    assert result.summary == "refused"
    assert site.received_requests and not other_site.received_requests


def test_each_host_is_approved_once_outside_the_timeout(tools, site, other_site):
    requested_rules = []

    async def approve_request(request):
        requested_rules.append(request.rules)
        await asyncio.sleep(1.1 * (len(requested_rules) == 2))
        return Answer(True)

    tools.restart_controller(yolo=False, approver=approve_request, web_timeout=1)
    site.add_redirect("/b", other_site.add_page("/c", "far"))
    assert tools("read_url", url=site.add_redirect("/a", "b")).text == f"Redirected to {other_site.url}/c\n\nfar"
    assert requested_rules == [("read_url(127.0.0.1)",), ("read_url(localhost)",)]


def test_a_redirect_drops_credentials_and_cookies(tools, site):
    site.add_page("/b", "there")
    url = site.add_redirect("/a", "/b", Set_Cookie="id=1").replace("//", "//name:word@")
    assert tools("read_url", url=url).text == f"Redirected to {site.url}/b\n\nthere"
    assert [("Authorization" in visit.headers, "Cookie" in visit.headers) for visit in site.received_requests] == [
        (True, False),
        (False, False),
    ]


def test_only_http_is_fetched(tools, site, project):
    (project / "a").write_text("private")
    for url in (f"file://{project}/a", "./a", "", "http://", site.add_redirect("/a", f"file://{project}/a")):
        assert "not an http or https URL" in tools("read_url", url=url).text
    assert "more than 10 times" in tools("read_url", url=site.add_redirect("/loop", "/loop")).text
    assert "not a valid URL" in tools("read_url", url=site.add_redirect("/bad", "http://localhost:port/")).text


@given(st.lists(st.sampled_from([*"ab.@:\\/#?%[] \t8ßA。", "::1", "%2e", "xn--"]), max_size=10).map("".join))
def test_the_authorized_host_equals_the_contacted_host(authority):
    with suppress(ToolError):
        url = f"http://{authority}/"
        requirement = get_host_requirement(build_fetch_effect(url).url)
        assert requirement is None or requirement.detail == parse_url(url).raw_host.decode().rstrip(".")


def test_a_download_preserves_bytes_and_creates_parent_directories(tools, site, project):
    data = bytes(range(256)) * 4096
    result = tools("download_url", url=site.add_page("/a", data, "application/zip"), path="new/é.zip")
    assert "1.0 MB" in result.text
    assert [path.read_bytes() for path in project.rglob("*") if path.is_file()] == [data]
    assert (project / "new/é.zip").exists()


def test_a_failed_download_creates_no_file(tools, site, project):
    tools.restart_controller(max_download_mb=1, download_timeout=1)
    failures = [
        (site.url + "/missing", "404 Not Found"),
        (site.add_page("/short", "half", Content_Length=99), "truncated"),
        (site.add_page("/large", bytes(2**20 + 1)), "max_download_mb"),
        (site.add_page("/packed", gzip.compress(bytes(2**22)), Content_Encoding="gzip"), "max_download_mb"),
        (site.add_page("/drip", site.generate_endless_body), "timed out after 1 s"),
    ]
    for url, cause in failures:
        result = tools("download_url", url=url, path="new/a")
        assert result.is_error and cause in result.text
        assert not list(project.iterdir())


def test_read_url_enforces_the_size_limit_and_timeout(tools, site):
    gzip_url = site.add_page("/a", gzip.compress(b"x" * 11 * 2**20), Content_Encoding="gzip")
    assert "over the limit of 10.0 MB" in tools("read_url", url=gzip_url).text
    tools.restart_controller(web_timeout=0.2)
    assert "timed out after 0.2 s" in tools("read_url", url=site.add_page("/b", site.generate_endless_body)).text


def test_an_interrupted_download_creates_no_file(tools, site, project):
    interrupt_call(
        tools,
        ("download_url", {"url": site.add_page("/a", site.generate_endless_body), "path": "a"}),
        lambda: site.received_requests,
    )
    assert not list(project.iterdir())


def test_a_download_does_not_overwrite_a_concurrently_created_file(tools, site, project):
    def generate_content():
        (project / "a").write_text("mine")
        yield b"theirs"

    for _ in range(2):
        assert "already exists" in tools("download_url", url=site.add_page("/a", generate_content), path="a").text
        assert [path.read_text() for path in project.iterdir()] == ["mine"]
    assert len(site.received_requests) == 1


def test_a_download_requires_write_permission(tools, site):
    tools.restart_controller(yolo=False, allow=["read_url"])
    assert tools("download_url", url=site.add_page("/a", "x"), path="a").summary == "refused"
    assert not site.received_requests
