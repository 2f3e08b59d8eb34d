import base64
import io
import json
import os
import re

import PIL.Image
import pytest

from orchestrator.toolkits import read, search, write


def test_core_tool_specs_are_under_2000_chars():
    core_tools = [read.read_file, write.write_file, write.replace_in_file, search.search_files, search.find_files]
    assert len(json.dumps([each.spec for each in core_tools], separators=(",", ":"))) < 2000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("megabytes", [3, 1e-6])
def test_read_output_is_independent_of_the_encoding(tools, encoding, megabytes):
    tools.restart_controller(max_read_size_mb=megabytes)
    (tools.root / "f").write_bytes("th\u00e9\r\n\tp\fq\n\nend".encode(encoding))
    content, _, note = tools("read_file", path="f").text.partition("\n[")
    assert content == "1\tth\u00e9\n2\t\tp\fq\n3\t\n4\tend"
    assert ("Not valid UTF-8" in note) == (encoding == "latin-1")
    assert not tools("write_file", path="f", content="z").is_error


def test_a_long_file_is_paginated(tools):
    (tools.root / "f").write_text("p\n" * 251)
    result = tools("read_file", path="f")
    assert result.summary == "lines 1-250" and "251 lines" in result.text and "offset=251" in result.text
    assert tools("read_file", path="f", limit=900).summary == "251 lines"
    assert "ends before line 252" in tools("read_file", path="f", offset=252).text


@pytest.mark.parametrize("megabytes", [3, 0.01])
def test_pagination_returns_every_line_once(tools, megabytes):
    tools.restart_controller(max_read_size_mb=megabytes)
    tools.max_result_chars = 2000
    lines = [f"{'p' * (number % 300)}{number}" for number in range(1, 601)]
    (tools.root / "f").write_text("\n".join(lines) + "\n")
    actual_lines, offset = [], ["1"]
    while offset:
        text = tools("read_file", path="f", offset=offset[0]).text
        actual_lines += re.findall(r"^\d+\t(.*)", text, re.MULTILINE)
        offset = re.findall(r"offset=(\d+)", text)
    assert actual_lines == lines


def test_a_long_line_is_redacted_before_truncation(tools):
    tools.restart_controller(api_key="k-0123456789abcdefghij")
    (tools.root / "f").write_text("p" * 1990 + "k-0123456789abcdefghij" + "q" * 300_000 + "\nnext\n")
    text = tools("read_file", path="f").text
    assert len(text) < 2200 and "2\tnext" in text and "k-0123" not in text
    assert len(tools("read_file", path="f", limit=1).text) > 40_000


def test_non_text_paths_are_rejected_with_a_reason(tools):
    (tools.root / "data.bin").write_bytes(b"\x7fELF\0\0")
    (tools.root / "torn").write_bytes(b"\xff\xfep\0q")
    (tools.root / "loop").symlink_to("loop")
    os.mkfifo(tools.root / "pipe")
    reasons = {"data.bin": "binary", "pipe": "pipe", ".": "directory", "dta.bin": "Did you mean data.bin"}
    for path, reason in (reasons | {"torn": "UTF-16", "loop": "links"}).items():
        result = tools("read_file", path=path)
        assert result.is_error and reason in result.text


def test_read_json(tools):
    value = {"a.b": {"items": [{"name": "\u00fc"}]}, "big": list(range(20_000))}
    (tools.root / "f.json").write_text(json.dumps(value), "utf-8-sig")
    assert tools("read_json", path="f.json", key_path="a.b.items[0].name").text == '"\u00fc"'
    assert "big: list of 20,000 items" in tools("read_json", path="f.json").text
    assert "Did you mean big" in tools("read_json", path="f.json", key_path="bigg").text
    (tools.root / "f.json").write_text("{\n,}")
    assert "line 2" in tools("read_json", path="f.json").text


def test_diff_files_file_info_and_token_estimate(tools):
    for name, data in {"a": b"p\nq\n", "b": b"p\nz\n", "c": b"p\r\nq\r\n"}.items():
        (tools.root / name).write_bytes(data)
    assert " p\n-q\n+z\n" in tools("diff_files", file_a="a", file_b="b").text
    assert "line endings" in tools("diff_files", file_a="a", file_b="c").text
    assert "lines: 2\nline endings: CRLF" in tools("file_info", path="c").text
    assert tools("count_tokens_estimate", path="a", text="p" * 35).text == "About 11 tokens."
    assert tools("count_tokens_estimate").is_error


def test_list_directory_and_tree(tools):
    for name in ("src/deep/f", "out/g", "two\nlines"):
        (tools.root / name).parent.mkdir(parents=True, exist_ok=True)
        (tools.root / name).write_text("p")
    (tools.root / ".gitignore").write_text("out/")
    (tools.root / "up").symlink_to(".")
    assert tools("list_directory").text == "out/\nsrc/\n.gitignore (4 B)\ntwo\\nlines (1 B)\nup -> ."
    assert tools("tree", max_depth=2).text == "src/\n  deep/\ntwo\\nlines\nup -> ."
    for number in range(400):
        (tools.root / f"src/deep/{number}").touch()
    tools.max_result_chars = 2000
    assert "up -> .\n[Only 2 levels would fit" in tools("tree").text


@pytest.mark.parametrize(("name", "mode"), [("p.jpg", "CMYK"), ("p.png", "RGBA"), ("p.gif", "P"), ("p.tiff", "I;16")])
def test_a_large_image_is_downscaled(tools, name, mode):
    PIL.Image.new(mode, (3200, 400)).save(tools.root / name)
    (image,) = tools("view_image", path=name).images
    decoded_image = PIL.Image.open(io.BytesIO(base64.b64decode(image.base64)))
    assert decoded_image.size == (1568, 196) and decoded_image.get_format_mimetype() == image.mime


def test_invalid_or_oversized_images_are_rejected(tools):
    PIL.Image.effect_noise((200, 200), 50).save(tools.root / "p.png")
    (tools.root / "cut.png").write_bytes((tools.root / "p.png").read_bytes()[:2000])
    (tools.root / "text.png").write_text("p")
    assert "corrupt" in tools("view_image", path="cut.png").text
    assert "not an image" in tools("view_image", path="text.png").text
    tools.restart_controller(max_image_mb=0.001)
    assert "limit" in tools("view_image", path="p.png").text
