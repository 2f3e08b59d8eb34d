import codecs
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.editing import edits
from orchestrator.editing.diffs import MAX_EXACT_DIFF_LINES, format_unified_diff
from orchestrator.editing.matching import replace_text
from orchestrator.protocol.errors import ToolError
from orchestrator.workspace.text import TextFile, split_lines, to_display_text

encodings = st.sampled_from(
    [
        (b"", "utf-8"),
        (b"", "latin-1"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ]
)
endings = st.sampled_from(["\n", "\r\n"])
words = st.text("pq \t\f'\u00e9\u00fc", max_size=6)
paragraphs = st.lists(st.tuples(words, endings).map("".join), max_size=5).map("".join)


def replace_and_encode(file, old, new, everywhere=False):
    return file.encode_text(replace_text(file, old, new, everywhere=everywhere, secrets=frozenset())[0])


@given(st.binary().filter(lambda data: b"\0" not in data and data[:2] not in (b"\xff\xfe", b"\xfe\xff")))
def test_any_bytes_round_trip_and_show_as_well_formed_text(data):
    file = TextFile(data, "f")
    assert file.encode_text(file.text) == data
    assert len(to_display_text(file.text).encode()) >= len(file.text)


@settings(max_examples=300)
@given(encodings, paragraphs, paragraphs, words, endings, st.sampled_from(["", "  ", "\t"]), st.sampled_from(["", " "]))
def test_a_replacement_changes_only_its_span(bom_and_encoding, before, after, last, ending, indent, trailing):
    bom, encoding = bom_and_encoding
    head, tail = f"{before}{indent}one{trailing}{ending}{indent}", f"{ending}{after}{last}"
    file = TextFile(bom + f"{head}two{tail}".encode(encoding), "f")
    assert replace_and_encode(file, "one\ntwo", "one\nthree") == bom + f"{head}three{tail}".encode(encoding)


@settings(max_examples=500)
@given(paragraphs, words, st.text("pq \t\n", min_size=1, max_size=5), st.text("z \n", max_size=4), st.booleans())
def test_any_old_string_is_rejected_or_replaces_only_its_match(body, last, old, new, everywhere):
    file = TextFile((body + last).encode(), "f")
    try:
        result = replace_and_encode(file, old, new, everywhere).decode()
    except ToolError:
        return
    assert re.sub(r"[pqz\s]", "", result) == re.sub(r"[pq\s]", "", file.text)
    assert "\r" not in result.replace("\r\n", "")


@given(encodings, paragraphs, paragraphs, words, endings)
def test_a_patch_changes_only_its_lines(bom_and_encoding, before, after, last, ending):
    bom, encoding = bom_and_encoding
    file = TextFile(bom + f"{before}old{ending}{after}{last}".encode(encoding), "f")
    number = before.count("\n") + 1
    data = file.encode_text(edits.apply_line_edits(file, [edits.LineEdit(number, number, "new")]))
    assert data == bom + f"{before}new{file.newline}{after}{last}".encode(encoding)


@given(encodings, paragraphs, words)
def test_writing_back_what_was_read_changes_nothing(bom_and_encoding, body, last):
    file = TextFile(bom_and_encoding[0] + (body + last).encode(bom_and_encoding[1]), "f")
    assert file.encode_text(edits.overwrite_text(file, to_display_text(file.text).replace("\r\n", "\n"))) == file.data


@pytest.mark.parametrize("padding", [0, MAX_EXACT_DIFF_LINES])
@given(old=st.lists(st.integers(0, 6), max_size=20), new=st.lists(st.integers(0, 6), max_size=20))
def test_applying_the_diff_produces_the_new_text(padding, old, new):
    old, new = ([f"{n}\n" for n in (*each, *range(10, 10 + padding), *each)] for each in (old, new))
    result, consumed = [], 0
    for line in split_lines(format_unified_diff("".join(old), "".join(new), "a", "b"))[2:]:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            result, consumed = result + old[consumed:start], start
            continue
        if line[0] != "+":
            assert old[consumed] == line[1:]
            consumed += 1
        if line[0] != "-":
            result.append(line[1:])
    assert result + old[consumed:] == new
