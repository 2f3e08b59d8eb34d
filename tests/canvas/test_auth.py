import html
import re
import socket

import httpx2
import pytest

from tests.support.user import KEY, wait_until

REQUESTS = [
    *(("GET", path) for path in ("/", "/changes", "/file?path=a.txt", "/value", "/export")),
    *(("POST", f"/do/{name}") for name in ("send", "import_team", "new_team")),
]


def get_status(canvas, method, path, token=True, **headers):
    if token:
        path += f"{'&' if '?' in path else '?'}token={canvas.token if token is True else token}"
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with httpx2.stream(method, canvas.origin + path, headers=headers, trust_env=False) as response:
        return response.status_code


def test_every_route_rejects_a_missing_token_a_foreign_origin_and_a_foreign_host(user, start):
    user.write("a.txt", "text")
    canvas = start()
    for method, path in REQUESTS:
        same_origin = {"Origin": canvas.origin}
        assert get_status(canvas, method, path, **same_origin) != 403, path
        assert (
            get_status(canvas, method, path, token=None, **same_origin)
            == get_status(canvas, method, path, token="wrong", **same_origin)
            == 403
        )
        for origin in ("http://evil.invalid", "http://127.0.0.1:1", "null"):
            assert get_status(canvas, method, path, Origin=origin) == 403
        assert get_status(canvas, method, path, Host="evil.invalid", **same_origin) == 403
        assert get_status(canvas, method, path, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="image") == 403
    assert get_status(canvas, "GET", "/api/mcp/oauth/callback?state=guess&code=1", token=None) == 403


def test_no_cookie_is_set_or_accepted(start):
    canvas = start()
    assert "set-cookie" not in httpx2.get(canvas.address, trust_env=False).headers
    cookie = f"orchestrator-{canvas.origin.rpartition(':')[2]}={canvas.token}"
    assert get_status(canvas, "POST", "/do/new_team", token=None, Cookie=cookie, Origin=canvas.origin) == 403
    page = httpx2.get(canvas.origin, headers={"Cookie": cookie}, trust_env=False)
    assert page.status_code == 403 and "Max-Age=0" in page.headers["set-cookie"] and "Settings" not in page.text


def test_a_signed_link_reads_only_its_own_url(user, start):
    for name in ("a.html", "b.html"):
        user.write(name, "text")
    canvas = start()
    page = httpx2.get(f"{canvas.address}&dialog=file&file=a.html", trust_env=False).text
    link = html.unescape(re.search(r'src="(/file[^"]+)"', page)[1])
    assert canvas.token not in page and get_status(canvas, "GET", link, token=None) == 200
    for other in (link.replace("a.html", "b.html"), link.replace("/file", "/changes"), f"{link}&path=b.html"):
        assert get_status(canvas, "GET", other, token=None) == 403


def test_the_browser_gets_a_single_use_ticket_and_no_key(user, tmp_path):
    record = tmp_path / "record"
    script = f'#!/bin/sh\n(echo "$1"; env) > {record}.tmp; mv {record}.tmp {record}\n'
    user.write(tmp_path / "browser", script).chmod(0o755)
    user.env["BROWSER"] = str(tmp_path / "browser")
    with user.start("canvas", "--port", "0") as process:
        try:
            token = process.stdout.readline().strip().partition("token=")[2]
            wait_until(record.exists)
            assert token not in record.read_text() and KEY not in record.read_text()
            url = record.read_text().splitlines()[0]
            assert [httpx2.get(url, follow_redirects=True, trust_env=False).status_code for _ in range(2)] == [200, 403]
        finally:
            process.terminate()


@pytest.mark.parametrize("name", [".env.bak", "denied.txt"])
def test_a_secret_or_denied_upload_is_refused(user, start, name):
    user.write_user_config(deny=["read_file(denied.txt)"])
    canvas = start()
    response = httpx2.post(
        f"{canvas.origin}/do/send?token={canvas.token}", files={"files": (name, b"x")}, trust_env=False
    )
    assert "nothing was sent" in response.json()["error"] and not user.server.requests


def test_the_viewer_is_confined_and_shows_no_secret(user, start):
    outside = user.write(user.home / "diary.txt", "private")
    for name in ("a.txt", ".env", "denied.txt"):
        user.write(name, "text")
    (user.project / "link.txt").symlink_to(outside)
    user.write_user_config(deny=["read_file(denied.txt)"])
    canvas = start()
    assert get_status(canvas, "GET", "/file?path=a.txt") == 200
    for name in (
        outside,
        f"../{user.home.name}/diary.txt",
        "link.txt",
        ".env",
        "denied.txt",
        "~/.minillm/config.json",
        "%00",
        "~nobody-here/a.txt",
    ):
        assert get_status(canvas, "GET", f"/file?path={name}") == 404, name


def test_only_the_configured_public_origin_is_accepted(user, start):
    user.env["PUBLIC_BASE_URL"] = "https://box.example.invalid/"
    canvas = start()
    assert get_status(canvas, "GET", "/", Host="box.example.invalid", Origin="https://box.example.invalid") == 200
    assert get_status(canvas, "GET", "/", Host="box.example.invalid", Origin="http://box.example.invalid") == 403
    user.env["PUBLIC_BASE_URL"] = "http://box.example.invalid"
    assert "HTTPS" in user.run("canvas", "--no-open", "--port", "0").stderr


def test_the_token_persists_only_with_keep_token(start):
    assert start("--keep-token").token == start("--keep-token").token != start().token


@pytest.mark.parametrize("cause", ["--port", "[canvas]"])
def test_a_port_in_use_or_a_missing_extra_is_a_usage_error(user, tmp_path, cause):
    if cause == "[canvas]":
        user.write(tmp_path / "htpy.py", "raise ModuleNotFoundError('no htpy')")
        user.env["PYTHONPATH"] = str(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = user.run("canvas", "--no-open", "--port", listener.getsockname()[1])
    assert run.code == 2 and cause in run.stderr
