import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from orchestrator.repl.render.markdown import MarkdownStream, render_markdown
from orchestrator.repl.render.styled_text import Painter

FRAGMENTS = [
    *["\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "# ", "- ", "1. ", "> ", "---", "===", "```", "```py\n"],
    *["**", "*", "`", "~~", "[a](http://b)", "![a](b)", "<http://c>", "|", "| a | b |\n|---|--:|\n", "\\", "&#27;"],
    *['"""', "word", "漢字", "\x1b[2J", "[/tmp]", "many words " * 15, "x" * 190, "長" * 700],
]
documents = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


def render_plain_lines(text, width=40):
    return [line.plain.rstrip() for line in render_markdown(Painter(width), text)]


def get_word_styles(text, word):
    line = next(line for line in render_markdown(Painter(80), text) if word in line.plain)
    return " ".join(str(span.style) for span in line.spans if span.start <= line.plain.index(word) < span.end)


@settings(max_examples=200)
@given(documents, st.lists(st.floats(0, 1), max_size=12), st.sampled_from([7, 40, 100]))
def test_any_split_renders_the_same(text, fractions, width):
    offsets = sorted(int(fraction * len(text)) for fraction in fractions)
    stream, lines = MarkdownStream(Painter(width)), []
    for start, end in zip([0, *offsets], [*offsets, len(text)], strict=True):
        stream.feed_text(text[start:end])
        lines += stream.take_finished_lines()
        stream.render_tail()
    assert lines + stream.flush() == render_markdown(Painter(width), text)


@given(
    st.lists(st.sampled_from(["alpha", "**bold text**", "`a b`", "2 * 3", "漢字", "a_b"]), min_size=100, max_size=300)
)
def test_a_long_paragraph_keeps_its_words_and_fills_its_rows(words):
    text = "So " + " ".join(words)
    rows = render_plain_lines(text)
    assert " ".join(rows).split() == re.sub(r"\*\*|`", "", text).split()
    assert all(32 <= cell_len(row) <= 40 for row in rows[:-1])


@pytest.mark.parametrize(
    "text",
    ["word " * 4000, "長" * 20_000, "**open " + "word " * 4000, "```\n" + "code\n" * 4000, "- item\n" * 3000],
    ids=["paragraph", "no spaces", "unclosed emphasis", "code", "list"],
)
def test_the_live_tail_stays_short(text):
    stream = MarkdownStream(Painter(100))
    for start in range(0, len(text), 997):
        stream.feed_text(text[start : start + 997])
        stream.take_finished_lines()
        assert len(stream.render_tail()) < 50


def test_lists_and_quotes_have_hanging_indents():
    text = "1. one two three four five\n   - inner\n\n> quoted words that wrap around\n>\n> again"
    assert render_plain_lines(text, 20) == [
        *["1. one two three", "   four five", "   ◦ inner", ""],
        *["│ quoted words that", "│ wrap around", "│", "│ again"],
    ]


def test_code_has_no_margin_and_is_never_wrapped():
    long_line = "call(" + "argument, " * 60 + ")"
    assert render_plain_lines(f"- item\n  ```\n  if x:\n  \t{long_line}\n\n  # no heading\n  ```\nafter") == [
        *["• item", "", "───", "if x:", f"\t{long_line}", "", "# no heading", "───", "", "after"]
    ]


def test_a_longer_fence_can_contain_a_shorter_one():
    assert render_plain_lines("````\n```\ninner\n```\n````") == ["───", "```", "inner", "```", "───"]


def test_highlighting_follows_strings_and_comments_across_lines():
    python = '```python\nx = """one\nfor two\nend"""\nwhile x: pass\n```'
    assert (get_word_styles(python, "for"), get_word_styles(python, "while")) == ("green", "magenta")
    script = "```js\n/* one\nfor two\n*/\nwhile (x) {}\n```"
    assert (get_word_styles(script, "for"), get_word_styles(script, "while")) == ("dim", "magenta")


def test_headings_emphasis_and_links():
    text = "## Title ##\nSome **strong** and `code`, [here](http://a.test) or <http://b.test>"
    assert render_plain_lines(text, 80) == ["Title", "", "Some strong and code, here (http://a.test) or http://b.test"]
    assert [get_word_styles(text, word) for word in ("Title", "strong", "code")] == ["bold cyan", "bold", "cyan"]


def test_a_table_aligns_wide_characters():
    assert render_plain_lines("| name | n |\n|---|--:|\n| 漢字字 | 1 |\n| a\\|b | 200 |") == [
        *["name      n", "──────  ───", "漢字字    1", "a|b     200"]
    ]


def test_a_table_that_cannot_fit_becomes_records():
    text = "| first column | second column |\n|-|-|\n| a | b |\n| c | d |"
    assert render_plain_lines(text, 18) == [
        "first column: a",
        "second column: b",
        "",
        "first column: c",
        "second column: d",
    ]


def test_escape_codes_and_markup_are_text():
    assert render_plain_lines("[/tmp] [red]a\x1b[2J &#x202e;b") == ["[/tmp] [red]a\\x1b[2J \\u202eb"]
