from orchestrator.protocol import events
from orchestrator.protocol.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from orchestrator.repl.render.diff import render_diff
from orchestrator.repl.render.styled_text import Painter
from orchestrator.repl.render.transcript import Transcript
from orchestrator.runtime.event_replay import convert_to_events, get_last_exchanges


def build_transcript(*input_events, width=60):
    transcript = Transcript(Painter(width))
    for event in input_events:
        transcript(event)
    return transcript


def to_plain_lines(lines):
    return [line.plain for line in lines if line.plain]


def render_live_text(transcript):
    transcript.take_finished_lines()
    return [row[2:] for row in to_plain_lines(transcript.render_live_rows(10))]


def create_started_event(call_id, name, subject, parent=None):
    return events.ToolStarted(call_id, name, {}, subject, parent=parent)


def test_concurrent_calls_each_have_a_line():
    transcript = build_transcript(
        create_started_event("a", "read_file", "a.py"), create_started_event("b", "read_file", "b.py")
    )
    assert render_live_text(transcript) == ["read_file a.py", "read_file b.py"]
    transcript(events.ToolFinished(ToolMessage("b", "read_file", "text", summary="3 lines")))
    assert to_plain_lines(transcript.take_finished_lines()) == ["✓ read_file b.py · 3 lines"]
    assert render_live_text(transcript) == ["read_file a.py"]


def test_a_long_subject_is_truncated_before_the_outcome():
    result = ToolMessage("a", "run_command", "[exit code 1]", is_error=True, summary="exit code 1")
    transcript = build_transcript(
        create_started_event("a", "run_command", "漢" * 90), events.ToolFinished(result), width=40
    )
    (line,) = [line for line in transcript.take_finished_lines() if line.plain]
    assert line.plain.startswith("✗ run_command 漢") and line.plain.endswith("… · exit code 1") and line.cell_len <= 40


def test_subagent_events_are_summarised_in_the_parent_call():
    transcript = build_transcript(
        create_started_event("a", "agent", "look"),
        events.TextDelta("inner words\n\n", parent="a"),
        create_started_event("b", "agent", "deeper", parent="a"),
        create_started_event("c", "read_file", "x.py", parent="b"),
    )
    assert to_plain_lines(transcript.take_finished_lines()) == []
    assert render_live_text(transcript) == ["agent look · 2 calls · read_file x.py"]


def test_live_output_shows_its_last_rows_without_escape_codes():
    output = [events.ToolOutput("a", f"\x1b[31mline {n}\x1b[0m\n") for n in range(1000)]
    transcript = build_transcript(
        create_started_event("a", "run_command", "make"), *output, events.ToolOutput("a", "10%\r20%")
    )
    assert render_live_text(transcript)[1:] == ["│ line 996", "│ line 997", "│ line 998", "│ line 999", "│ 20%"]


def test_reasoning_is_dimmed_and_the_answer_is_not():
    transcript = build_transcript(
        events.ReasoningDelta("hmm"), events.TextDelta("yes"), events.ReplyFinished(AssistantMessage())
    )
    reasoning, answer = (line for line in transcript.take_finished_lines() if line.plain)
    assert (reasoning.plain, reasoning.spans[0].style) == ("hmm", "dim italic")
    assert (answer.plain, answer.spans) == ("yes", [])


def test_a_retry_reports_that_the_partial_reply_is_discarded():
    transcript = build_transcript(events.TextDelta("half"), events.Retrying("Cut off.", 1, 3, 2), width=90)
    assert to_plain_lines(transcript.take_finished_lines()) == [
        "half",
        "! Cut off. The reply above is dropped. Retry 1 of 3 in 2 s.",
    ]


def test_a_diff_is_numbered_and_keeps_lines_that_look_like_headers():
    diff = "--- a/q.sql\n+++ b/q.sql\n@@ -9,2 +9,2 @@\n select\n--- old note\n+++ new\rnote\n"
    assert to_plain_lines(render_diff(Painter(40), diff)) == [
        "   9   select",
        "  10 - -- old note",
        "  10 + ++ new\\rnote",
    ]


def test_stored_messages_are_shown_without_the_application(capsys):
    messages = [
        UserMessage("first"),
        AssistantMessage("old"),
        UserMessage("hidden", note=True),
        UserMessage("second"),
        AssistantMessage(calls=(ToolCall("a", "read_file", '{"path": "a.py"}'), ToolCall("b", "odd", "{broken"))),
        ToolMessage("a", "read_file", "text", summary="1 line"),
        ToolMessage("b", "odd", "Error: no such tool", is_error=True),
        AssistantMessage("**new**"),
    ]
    transcript = build_transcript(*convert_to_events(get_last_exchanges(messages, 1, 40)))
    transcript.painter.print_lines(transcript.take_finished_lines())
    assert capsys.readouterr().out == "\n› second\n\n✓ read_file a.py · 1 line\n✗ odd\n  │ no such tool\n\nnew\n"
