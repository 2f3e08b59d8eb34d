"""The real REPL in terminals that are narrow, resized, plain or not UTF-8."""

import re

from tests.support.server import RawResponse, make_call, make_delta, make_reply
from tests.support.terminal import Terminal

SAMPLE = "# 見出し\n\n" + "漢字の文章 and words. " * 8 + "\n\n- a point\n\n```python\nprint('hi')\n```\n\nThe end."


def test_forty_columns_with_wide_characters(user, server):
    server.script = [make_reply(SAMPLE)]
    with Terminal(user, columns=40) as terminal:
        terminal.enter_and_wait("日本語で", "The end.").send_keys("表a")
        terminal.wait_until(lambda: terminal.cursor_row == "› 表a")
        assert terminal.display.cursor.x == 5
        assert terminal.text.count("漢字の文章") == 8 and "› 日本語で" in terminal.lines


def test_a_tiny_terminal_still_works(user, server):
    server.script = [make_call("run_command", command="echo hi"), make_reply(SAMPLE)]
    with Terminal(user, "--yolo", columns=8, rows=3) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("end.").enter_line("/help")
        terminal.enter_line("/q")
        assert terminal.wait_for_exit_code() == 0 and "Unexpected" not in terminal.text.replace("\n", "").replace(
            " ", ""
        )


def test_a_resize_repeats_nothing_and_later_text_fits(user, server):
    later = make_delta(content="\n\n" + "later " * 20 + "\n\nThe end.")
    server.script = [
        RawResponse(
            [make_delta(content="First part.\n\nSecond part."), server.stall_response, later, make_delta("stop")]
        )
    ]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Second part.").resize_pty(45)
        terminal.wait_until(lambda: "─" * 44 in terminal.lines)
        server.released.set()
        terminal.wait_for("The end.").wait_for_prompt()
        assert [terminal.text.count(text) for text in ("First part.", "Second part.", "later")] == [1, 1, 20]


def test_control_sequences_from_the_model_are_escaped(user, server):
    server.script = [make_reply("a\x1b]0;title\x07b \x1b[2J [/tmp] [bold]x\n\n```\n\x1b[31m\n```\nThe end.")]
    with Terminal(user) as terminal:
        terminal.enter_and_wait("go", "The end.")
        assert "a\\x1b]0;title\\x07b \\x1b[2J [/tmp] [bold]x" in terminal.lines and "\\x1b[31m" in terminal.lines
        assert b"\x1b]0;" not in terminal.raw and b"\x1b[2J" not in terminal.raw


def test_no_color_disables_colour_codes(user, server):
    def capture_colour_codes(**variables):
        server.script = [make_reply(SAMPLE)]
        with Terminal(user, **variables) as terminal:
            return re.findall(rb"\x1b\[(?:\d+;)*[349]\d(?:;\d+)*m", terminal.enter_and_wait("go", "The end.").raw)

    assert capture_colour_codes() and not capture_colour_codes(NO_COLOR="1")


def test_a_dumb_terminal_gets_no_escape_codes_and_can_approve(user, server):
    server.script = [make_call("run_command", command="touch made"), make_reply(SAMPLE)]
    with Terminal(user, TERM="dumb") as terminal:
        terminal.enter_line("go")
        terminal.wait_for("1. Yes").answer_dialog("1")
        terminal.wait_for("The end.")
        assert b"\x1b" not in terminal.raw and (user.project / "made").exists()


def test_a_non_utf8_terminal_gets_ascii_glyphs(user, server):
    server.script = [make_reply(SAMPLE)]
    with Terminal(user, PYTHONIOENCODING="ascii") as terminal:
        terminal.enter_line("go")
        terminal.wait_for("The end.")
        assert terminal.raw.isascii() and {"> go", "* a point"} <= set(terminal.lines)
