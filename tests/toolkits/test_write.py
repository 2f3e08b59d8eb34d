import codecs
import os

import pytest

from orchestrator.protocol.approval import Answer
from orchestrator.protocol.text import MASK


def create_file(tools, data, name="f.txt", read=True):
    file = tools.root / name
    file.write_bytes(data)
    if read:
        assert not tools("read_file", path=name).is_error
    return file


def replace_text(tools, old, new, path="f.txt", **options):
    return tools("replace_in_file", path=path, old_string=old, new_string=new, **options)


def encode_utf16(text):
    return codecs.BOM_UTF16_BE + text.encode("utf-16-be")


REPLACE_CASES = {
    "crlf": (b"p\r\nq\r\nr\r\n", "q\nr", "q\nnew\nr", b"p\r\nq\r\nnew\r\nr\r\n"),
    "one line becomes two": (b"p\r\nq\r\n", "p", "p\no", b"p\r\no\r\nq\r\n"),
    "starts at a line break": (b"p\r\nq\r\n", "\nq", "\nz", b"p\r\nz\r\n"),
    "mixed endings in the span": (b"p\r\nq\nr\r\ns\r\n", "p\nq\nr", "p\nq\nR", b"p\r\nq\nR\r\ns\r\n"),
    "quoted final newline is missing": (b"p\nq", "q\n", "z\n", b"p\nz"),
    "utf-16": (encode_utf16("\u00fc\r\nq\r\n"), "q", "\u4e16", encode_utf16("\u00fc\r\n\u4e16\r\n")),
    "repeated latin-1 letter": (b"th\xe9 = 1\n\xff\n", "th\u00e9 = 1", "th\u00e9 = 2", b"th\xe9 = 2\n\xff\n"),
    "invalid byte after a bom": (b"\xef\xbb\xbf\x80 q", "q", "\u00fc", b"\xef\xbb\xbf\x80 \xc3\xbc"),
    "two spaces for a tab": (
        b"{\n\tif {\n\t\tq\n",
        "  if {\n    q",
        "  if {\n    q\n    r",
        b"{\n\tif {\n\t\tq\n\t\tr\n",
    ),
    "tabs for spaces": (b"if p:\n    q\n", "\tq\n", "\tif q:\n\t\tr\n", b"if p:\n    if q:\n        r\n"),
    "too much indent": (b"p\n  q\n", "    p\n      q", "    p\n      z", b"p\n  z\n"),
    "gutter": (b"p\n\n  q\n", "1\tp\n2\t\n3\t  q", "1\tp\n2\t\n3\t  z", b"p\n\n  z\n"),
    "numbers that are content": (b"1\tp\n2\tq\n", "2\tq", "2\tz", b"1\tp\n2\tz\n"),
    "context keeps its quotes": ("\u201cp\u201d  \nq\n".encode(), '"p"\nq', '"p"\nz', "\u201cp\u201d  \nz\n".encode()),
    "an exact match wins": (b"p \nq\np\nq\n", "p\nq", "z", b"p \nq\nz\n"),
    "a bare ellipsis is code": (b"def f():\n    pass\n", "pass", "...", b"def f():\n    ...\n"),
    "an ordinary comment": (b"p\n", "p", "# The rest are retried later\nq", b"# The rest are retried later\nq\n"),
}


@pytest.mark.parametrize(("before", "old", "new", "after"), REPLACE_CASES.values(), ids=REPLACE_CASES)
def test_replace_produces_the_expected_bytes(tools, before, old, new, after):
    file = create_file(tools, before)
    result = replace_text(tools, old, new)
    assert file.read_bytes() == after, result.text


REJECTED_REPLACE_CASES = {
    "twice": (b"p\nq\np\n", "p", "z", "at line 1, 3"),
    "overlapping": (b"ppp", "pp", "z", "2 places"),
    "twice, loosely": (b"  p\n  q\n\tp\n\tq\n", "p\nq", "z", "at line 1, 3"),
    "uneven indent": (b"  p\n      q\n", "p\nq", "z", "not found"),
    "invented middle": (b"open()\nreal()\nclose()\n", "open()\nfake()\nclose()", "z", "2\treal()"),
    "near miss": (b"p\ntotal = count + 1\n", "total = cuont + 1", "z", "2\ttotal = count + 1"),
    "trailing space is no prefix": (b"pq\n", "p ", "z", "not found"),
    "empty file": (b"", "p", "z", "not found"),
    "elision": (b"p()\nq()\n", "p()\nq()", "z()\n// ... existing code ...", "in full"),
    "mask": (b"key = abc\n", "key = abc", f"key = {MASK}", "not shown"),
    "beyond latin-1": (b"th\xe9 q", "q", "\u4e16", "not UTF-8"),
    "new latin-1 letter": (b"th\xe9 q", "q", "\u00e9", "not UTF-8"),
    "partly valid utf-8": (b"\xc3\xa9 \x80 q", "q", "\u00fc", "not UTF-8"),
}


@pytest.mark.parametrize(
    ("before", "old", "new", "reason"), REJECTED_REPLACE_CASES.values(), ids=REJECTED_REPLACE_CASES
)
def test_a_rejected_replacement_does_not_modify_the_file(tools, before, old, new, reason):
    file = create_file(tools, before)
    result = replace_text(tools, old, new)
    assert result.is_error and reason in result.text
    assert file.read_bytes() == before


def test_replace_all_reports_its_count_and_diff(tools):
    file = create_file(tools, b"p\nq\np\n")
    result = replace_text(tools, "p", "z", replace_all=True)
    assert file.read_bytes() == b"z\nq\nz\n"
    assert "2 occurrences" in result.text and result.summary == "+2 -2"
    assert result.diff == "--- f.txt\n+++ f.txt\n@@ -1,3 +1,3 @@\n-p\n+z\n q\n-p\n+z\n"


OVERWRITE_CASES = {
    "mixed endings": (b"p\r\nq\nr\r\n", "new\np\nq\nlast\n", b"new\r\np\r\nq\nlast\r\n"),
    "bom, no final newline": (b"\xef\xbb\xbfp\nq", "r\ns\n", b"\xef\xbb\xbfr\ns"),
    "latin-1": (b"th\xe9\nq\n", "th\u00e9\nz\n", b"th\xe9\nz\n"),
    "utf-16": (encode_utf16("p\r\n"), "q\n", encode_utf16("q\r\n")),
}


@pytest.mark.parametrize(("before", "content", "after"), OVERWRITE_CASES.values(), ids=OVERWRITE_CASES)
def test_an_overwrite_preserves_encoding_and_line_endings(tools, before, content, after):
    file = create_file(tools, before)
    tools("write_file", path="f.txt", content=content)
    assert file.read_bytes() == after


@pytest.mark.parametrize(
    "line", ["# ... rest unchanged", "// Rest of the file remains the same", "th\ufffd", MASK, "real[line cut]"]
)
def test_a_placeholder_never_overwrites_content(tools, line):
    file = create_file(tools, b"p\nreal th\xe9\n")
    assert tools("write_file", path="f.txt", content=f"p\n{line}\n").is_error
    assert file.read_bytes() == b"p\nreal th\xe9\n"


def test_an_edit_does_not_mark_an_unread_file_as_read(tools):
    file = create_file(tools, b"p\n", read=False)
    assert not replace_text(tools, "p", "q").is_error
    assert not tools("append_to_file", path="f.txt", content="r\n").is_error
    assert "not read" in tools("write_file", path="f.txt", content="z").text
    tools("read_file", path="f.txt")
    file.write_bytes(b"q\nmine\n")
    assert not replace_text(tools, "q", "s").is_error
    edits = [{"start_line": 2, "end_line": 2, "new_text": "z"}]
    assert "changed since" in tools("patch_file", path="f.txt", edits=edits).text
    assert file.read_bytes() == b"s\nmine\n"


def test_files_written_by_the_model_stay_marked_as_read(tools):
    tools("write_file", path="a/f.txt", content="p\n")
    replace_text(tools, "p", "q", "a/f.txt")
    tools("move_file", source="a", destination="b")
    assert not tools("write_file", path="b/f.txt", content="z\n").is_error


def test_a_write_during_approval_is_preserved_and_an_invalid_edit_skips_approval(tools):
    diffs = []

    async def write_then_approve(request):
        diffs.append(request.diff)
        (tools.root / "f.txt").write_bytes(b"mine\n")
        return Answer(allow=True)

    tools.restart_controller(yolo=False, approver=write_then_approve)
    file = create_file(tools, b"p\n")
    assert "not found" in replace_text(tools, "absent", "z").text
    assert "changed since" in tools("write_file", path="f.txt", content="q\n").text
    assert file.read_bytes() == b"mine\n"
    assert len(diffs) == 1 and "-p\n+q\n" in diffs[0]


@pytest.mark.parametrize(
    ("edits", "after"),
    [
        ([(3, 3, "z\n"), (1, 1, "x\ny")], b"x\r\ny\r\n2\r\nz"),
        ([(2, 2, "")], b"1\r\n3"),
        ([(2, 1, "new"), (4, 3, "end")], b"1\r\nnew\r\n2\r\n3\r\nend"),
        ([(1, 2, "x"), (2, 3, "y")], b"1\r\n2\r\n3"),
        ([(1, 1, "x"), (3, 9, "y")], b"1\r\n2\r\n3"),
    ],
)
def test_patch_applies_edits_atomically(tools, edits, after):
    file = create_file(tools, b"1\r\n2\r\n3")
    edits = [{"start_line": start, "end_line": end, "new_text": text} for start, end, text in edits]
    tools("patch_file", path="f.txt", edits=edits)
    assert file.read_bytes() == after


def test_append_matches_the_encoding_or_creates_the_file(tools):
    file = create_file(tools, encode_utf16("p\r\n"), read=False)
    tools("append_to_file", path="f.txt", content="q\n")
    tools("append_to_file", path="new/g.txt", content="r\n")
    assert (file.read_bytes(), (tools.root / "new/g.txt").read_bytes()) == (encode_utf16("p\r\nq\r\n"), b"r\n")


@pytest.mark.parametrize(
    ("name", "valid_source"), [("a.py", b"x = [1]\n"), ("a.json", b"[1]"), ("a.toml", b"x = [1]\n")]
)
def test_only_an_introduced_syntax_error_is_reported(tools, name, valid_source):
    create_file(tools, valid_source, name)
    assert "syntax error" not in replace_text(tools, "1", "2", name).text
    broken = replace_text(tools, "2", "2 2 }", name)
    assert "syntax error" in broken.text and "line 1" in broken.text
    assert "syntax error" not in replace_text(tools, "[2", "[3", name).text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "euc_kr"])
def test_an_unknown_encoding_is_reported_and_never_mixed(tools, encoding):
    original = "// 日本 文字 目的\nint n;\n".encode(encoding)
    file = create_file(tools, original)
    assert "Not valid UTF-8" in tools("read_file", path="f.txt").text
    edits = [{"start_line": 2, "end_line": 2, "new_text": "// 量"}]
    for result in (
        tools("append_to_file", path="f.txt", content="// 量\n"),
        tools("write_file", path="f.txt", content="// 量\n"),
        tools("patch_file", path="f.txt", edits=edits),
    ):
        assert result.is_error and "not UTF-8" in result.text
    replace_text(tools, "int n", "long n")
    assert file.read_bytes() == original.replace(b"int n", b"long n")


@pytest.mark.parametrize(
    "source",
    [
        "type Pair[T] = tuple[T, T]\n",
        "class Box[\n    T: list[int] = list[int],\n    *Ts,\n]:\n    def get[U](self): ...\n",
        'x = f"{row["key"]} {"\\n".join(\n  rows)}"\n',
        'x = t"{name}" t""\n',
        "try:\n    pass\nexcept KeyError, os.error:\n    pass\n",
        "lazy import json\n",
    ],
)
def test_newer_python_is_accepted_and_a_later_error_is_still_reported(tools, source):
    assert "syntax" not in tools("write_file", path="a.py", content=source).text
    broken = tools("append_to_file", path="a.py", content="if x:\npass\n").text
    assert "syntax error" in broken and f"at line {len(source.splitlines()) + 2}" in broken


@pytest.mark.parametrize("source", ['print "x"\n', 'f"{x"\n', "def f[T(x): ...\n", "type X =\n"])
def test_invalid_python_is_reported(tools, source):
    assert "syntax error" in tools("write_file", path="a.py", content=source).text


@pytest.mark.parametrize(("old", "new"), [("f(1)", 'f("a")'), ('"f(1)"', "1"), ('"cells"', '"rows"')])
def test_a_broken_notebook_is_reported(tools, old, new):
    create_file(tools, b'{"cells": [{"cell_type": "code", "source": ["g()", "f(1)"]}]}', "a.ipynb")
    assert "syntax error" not in replace_text(tools, "g()", "h()", "a.ipynb").text
    assert "syntax error" in replace_text(tools, old, new, "a.ipynb").text


def test_a_formatter_hook_is_reported_and_the_next_edit_is_accepted(tools):
    tools.restart_controller(hooks={"after_edit": [{"command": 'sed -i s/tab/space/ "$ORCHESTRATOR_FILE"'}]})
    assert "-tab\n+space" in tools("write_file", path="f.txt", content="tab\n").text
    assert not tools("write_file", path="f.txt", content="tab 2\n").is_error
    (tools.root / "f.txt").write_text("user\n")
    tools("append_to_file", path="f.txt", content="tab\n")
    assert "changed since" in tools("write_file", path="f.txt", content="z\n").text


def test_an_edit_reports_other_hard_links(tools, home):
    os.link(create_file(tools, b"p\n"), home / "store.txt")
    result = replace_text(tools, "p", "q")
    assert "1 other hard link" in result.text and "hard link" in result.summary


def test_unwritable_paths_are_rejected(tools):
    file = create_file(tools, b"p\n")
    file.chmod(0o444)
    assert "read-only" in replace_text(tools, "p", "q").text
    assert "read-only" in tools("delete_file", path="f.txt").text
    for path, reason in [
        (".", "directory"),
        ("new/", "directory"),
        ("f.txt/g", "Not a directory"),
        ("n" * 300, "too long"),
    ]:
        assert reason in tools("write_file", path=path, content="z").text
    assert list(tools.root.iterdir()) == [file] and file.read_bytes() == b"p\n"
