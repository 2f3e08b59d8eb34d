import asyncio
import os
import shutil

import psutil
import pytest

from orchestrator.workspace import grep

FILES = {
    ".gitignore": b"out/\n",
    ".env": b"needle=secret\n",
    ".hidden": b"needle\n",
    "-": b"needle\n",
    "--odd: name\n": b"needle\n",
    "data.bin": b"needle\0",
    "out/made.py": b"needle\n",
    "src/crlf.py": b"first\r\n\r\nneedle\r\n  Needle(x) + 1\r\n",
    "src/deep/bom.ts": b"\xef\xbb\xbfneedle",
    "src/latin.js": b"th\xe9 needle\n",
    "src/wide.txt": "gr\u00fcn\r\nneedle\r\n".encode("utf-16"),
    "z.min.js": "\u4e16".encode() * 5000 + b"needle();" + b"q" * 5000,
}
PATTERNS = [
    *("needle", "^needle$", "(?i)NEEDLE\\(", "^$", "th. n", r"\w+n$", r"\s$", "[^a-z]$", "first|x", "e.$", "x*"),
    *("(?<=  )N", r"(e)\1", "[[:upper:]]", r"\<needle", "[a&&b]", "e{,1}d", "-", "Needle(", "\u00fc", r"\bneedle\b"),
    *(r"th\W n", r"th\S", "th[^a] n", "th\ufffd", r"th\w* needle", r"\\|th. n"),
]


@pytest.fixture
def files(tools):
    for name, data in FILES.items():
        (tools.root / name).parent.mkdir(parents=True, exist_ok=True)
        (tools.root / name).write_bytes(data)
    (tools.root / "alias").symlink_to(".env")
    os.mkfifo(tools.root / "pipe")
    return tools


@pytest.fixture(params=["ripgrep", "scan"])
def engine(request, monkeypatch):
    if request.param == "scan":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")


def test_search_skips_ignored_secret_and_binary_files(files, engine):
    *rows, minified = files("search_files", pattern="needle").text.split("\n")
    assert rows == [
        "-:1:needle",
        "--odd: name\\n:1:needle",
        ".hidden:1:needle",
        rows[3],
        "src/crlf.py:3:needle",
        "src/latin.js:1:th\ufffd needle",
        "src/wide.txt:2:needle",
    ]
    assert "\u4e16needle();q" in rows[3] and len(rows[3]) < 300
    assert minified == "src/deep/bom.ts:1:needle"


@pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")
def test_both_engines_return_identical_results(files, monkeypatch):
    with_ripgrep = {pattern: files("search_files", pattern=pattern).text for pattern in PATTERNS}
    monkeypatch.setenv("PATH", "")
    assert {pattern: files("search_files", pattern=pattern).text for pattern in PATTERNS} == with_ripgrep


def test_small_batches_and_command_lines_give_the_same_results(files, engine, monkeypatch):
    calls = [{"pattern": "needle", "max_results": 3}, {"pattern": "(?<=  )N"}, {"pattern": "e", "count": True}]
    expected = [files("search_files", **arguments).text for arguments in calls]
    monkeypatch.setattr(grep, "BATCH_FILE_COUNT", 4)
    monkeypatch.setattr(grep, "MAX_COMMAND_LINE_CHARS", 2530)
    assert [files("search_files", **arguments).text for arguments in calls] == expected


def test_search_applies_path_glob_and_result_limit(files, engine):
    assert files("search_files", pattern="needle", file_pattern="*.{ts,js}", path="src").summary == "2 matches"
    assert files("search_files", pattern="needle", path="out").text == "out/made.py:1:needle"
    assert files("search_files", pattern="first", path="src/crlf.py").text == "src/crlf.py:1:first"
    assert "No matches" in files("search_files", pattern="needle", file_pattern="*.absent").text
    assert "raise max_results" in files("search_files", pattern="needle", max_results=2).text
    assert files("search_files", pattern="needle", path="alias").is_error


def test_an_invalid_regex_falls_back_to_literal_search(files, engine):
    text = files("search_files", pattern="Needle(").text
    assert text.startswith("src/crlf.py:4:") and "not a valid regex" in text


def test_matches_are_truncated_to_the_output_limit(tools, engine):
    (tools.root / "f").write_text(("needle" + "p" * 200 + "\n") * 50_000)
    tools.max_result_chars = 2000
    assert "Only the first" in tools("search_files", pattern="needle", max_results=10**30).text


def test_a_backtracking_regex_times_out_and_can_be_cancelled(tools):
    (tools.root / "a").write_text("ppq\n")
    (tools.root / "b").write_text("p" * 60 + "!q\n")
    arguments = {"pattern": r"^(p+)+(?=q)"}
    before = set(psutil.Process().children())
    with pytest.raises(TimeoutError):
        tools.loop.run(asyncio.wait_for(tools.run_call_batch(("search_files", arguments)), 0.3))
    tools.restart_controller(command_timeout=1.5)
    text = tools("search_files", **arguments).text
    assert text.startswith("a:1:ppq") and "Timed out" in text
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*.py", ".", "src/crlf.py"),
        ("./src/**/*.{ts,py}", ".", "src/crlf.py\nsrc/deep/bom.ts"),
        ("deep/*", "src", "src/deep/bom.ts"),
        ("src/deep/", "src", "src/deep/bom.ts"),
        ("LATIN", ".", "src/latin.js"),
        (".*", ".", ".gitignore\n.hidden"),
    ],
)
def test_find_files(files, pattern, path, expected):
    assert files("find_files", pattern=pattern, path=path).text == expected


def test_a_glob_with_many_wildcards_terminates(tools):
    (tools.root / ("p" * 200)).touch()
    assert "No files" in tools("find_files", pattern="*p" * 20 + "*q").text


def test_a_tracked_file_is_found_although_it_is_ignored(user, tools):
    user.write("build/tools/release.py", "def cut_release(): ...\n")
    user.commit_all()
    user.write(".gitignore", "build/\n")
    user.write("build/tools/output.py", "def cut_release(): ...\n")
    searches = [tools("search_files", pattern="cut_release"), tools("find_files", pattern="*.py")]
    for result in (*searches, tools("smart_context_search", query="cut_release")):
        assert "build/tools/release.py" in result.text and "output.py" not in result.text


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("app/[id]/page.tsx", "app/[id]/*.tsx"), ("cafe\u0301.txt", "caf\u00e9.*"), ("9.15\u202fAM.png", "9.15 AM.png")],
)
def test_a_glob_matches_a_name_as_it_looks(user, tools, name, pattern):
    user.write(name, "x")
    assert tools("find_files", pattern=pattern).summary == "1 file"


def test_a_missing_path_names_its_lookalike_with_escapes(user, tools):
    user.write("9.15\u202fAM.txt", "x")
    assert '"9.15\\u202fAM.txt"' in tools("read_file", path="9.15 AM.txt").text


def test_many_matching_names_are_summarized_by_directory(user, tools):
    for index in range(300):
        user.write(f"app/locale/l{index}/messages.po", "x")
    user.write("app/db/models.py", "x")
    assert tools("find_files", pattern="*").text.splitlines()[:2] == ["app/db/ (1 file)", "app/locale/ (300 files)"]


@pytest.mark.parametrize("arguments", [{"context": 1}, {"-C": 1}, {"context_lines": "1"}, {"-A": 1, "-B": 0}])
def test_context_ranges_are_merged(tools, engine, arguments):
    (tools.root / "a").write_bytes(b"hit\r\nhit\r\n3\r\nhit\r\n5\r\n6\r\n7\r\nhit")
    (tools.root / "b").write_text("1\nhit\n", "utf-16")
    result = tools("search_files", pattern="hit", **arguments)
    expected = "a:1:hit a:2:hit a-3-3 a:4:hit a-5-5 -- a-7-7 a:8:hit -- b-1-1 b:2:hit"
    assert (result.text.split("\n"), result.summary) == (expected.split(), "5 matches")


def test_context_lines_are_masked_before_truncation(tools):
    (tools.root / "a").write_text("x" * 215 + "https://me:hunter2hunter2hunter2@host\nhit\n")
    text = tools("search_files", pattern="hit", context=1).text
    assert "a-1-xxx" in text and "hunter" not in text


def test_counts_and_totals_omit_secret_binary_and_denied_files(files, engine):
    (files.root / "many.txt").write_text("needle needle\n" * 60)
    (files.root / "private.txt").write_text("needle\n")
    files.restart_controller(deny=["read_file(private.txt)"])
    rows = files("search_files", pattern="needle", output_mode="count").text.split("\n")
    assert (rows[0], len(rows), rows[-1]) == ("many.txt:60", 10, "[Total: 68 matches in 9 files.]")
    for arguments in ({"max_results": 1}, {"max_results": 5, "context": 2}):
        assert "Total: 68 matches in 9 files." in files("search_files", pattern="needle", **arguments).text


@pytest.mark.parametrize(
    ("file_pattern", "expected"), [(".py", "src/crlf.py"), ("py", "src/crlf.py"), (".hidden", ".hidden")]
)
def test_file_pattern_may_be_an_extension_or_a_name(files, file_pattern, expected):
    result = files("search_files", pattern="needle", file_pattern=file_pattern)
    assert (result.text.partition(":")[0], result.summary) == (expected, "1 match")


@pytest.mark.parametrize(
    ("pattern", "expected_line"), [(r"\<count\>", "int count"), (r"List\<T\>", "List<T>"), ("[[:punct:]]T", "List<T>")]
)
def test_grep_syntax_that_python_lacks(tools, project, pattern, expected_line):
    (project / "a.txt").write_text("int count\nrecounted\nList<T>\n")
    text = tools("search_files", pattern=pattern).text
    assert expected_line in text and "recounted" not in text
