import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.llm.response_builder import ReplyBuilder
from orchestrator.llm.stream_filter import RepetitionError
from orchestrator.protocol.events import CallDelta, ReasoningDelta, TextDelta
from tests.support.server import RawResponse, make_delta

CALL = '{"name": "look", "arguments": {"at": "x"}}'
EXPECTED_CALLS = [("look", {"at": "x"})]
TEXTS = {
    "<think>hmm</think>\n\nAnswer": ("hmm", "Answer", []),
    "hmm\n</think>\n\nAnswer": ("hmm", "Answer", []),
    "<think>never closed": ("never closed", "", []),
    f"<think>maybe <tool_call>{CALL}</tool_call></think>No.": (f"maybe <tool_call>{CALL}</tool_call>", "No.", []),
    f"Looking.\n<tool_call>\n{CALL}\n</tool_call><tool_call>{CALL}": ("", "Looking.", EXPECTED_CALLS * 2),
    "<tool_call>\n<function=look>\n<parameter=at>\nx\n</parameter>\n</function>\n</tool_call>": (
        "",
        "",
        EXPECTED_CALLS,
    ),
    f"[TOOL_CALLS][{CALL}]": ("", "", EXPECTED_CALLS),
    '[TOOL_CALLS]look[ARGS]{"at": "x"}': ("", "", EXPECTED_CALLS),
    f"Let me check data.json.\n\n{CALL}\n": ("", "Let me check data.json.", EXPECTED_CALLS),
    f"That failed. I'll read it first: {CALL}": ("", "That failed. I'll read it first:", EXPECTED_CALLS),
    CALL.replace('"', "'"): ("", "", EXPECTED_CALLS),
    CALL.replace("arguments", "parameters"): ("", "", EXPECTED_CALLS),
    f'<tool_call>{CALL[:-1]}, "id": None, "type": False}}</tool_call>': ("", "", EXPECTED_CALLS),
}
ARGUMENTS = '{"at": "x"}'
# Each is a section's opening markup, one call, and the section's closing markup.
FORMATS = [
    ("<tools>", f"\n{CALL}", "\n</tools>"),
    ("<|python_tag|>", f"{CALL} ", "<|eom_id|>"),
    ("", "<tool_call>look<arg_key>at</arg_key><arg_value>x</arg_value></tool_call>", ""),
    (
        "<minimax:tool_call>",
        '\n    <invoke name="look"><parameter name="at">x</parameter></invoke>',
        "</minimax:tool_call>",
    ),
    (
        "<|tool_calls_section_begin|>",
        f"<|tool_call_begin|>functions.look:12<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
        "<|tool_calls_section_end|>",
    ),
    *(
        tuple(part.replace("|", "\uff5c").replace("_", "\u2581") for part in parts)
        for body in (f"function<|tool_sep|>look\n```json\n{ARGUMENTS}\n```", f"look<|tool_sep|>{ARGUMENTS}")
        for parts in [("<|tool_calls_begin|>", f"<|tool_call_begin|>{body}<|tool_call_end|>", "<|tool_calls_end|>")]
    ),
    ("", '<|tool_call>call:look{at:<|"|>x<|"|>}<tool_call|>', ""),
    ("", f"<|start|>assistant to=functions.look<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>", ""),
    ("", f"<|channel|>commentary to=functions.look <|constrain|>json<|message|>{ARGUMENTS}", ""),
    ("", f"[TOOL_CALLS]look[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}", ""),
]
TEXTS |= {f"Looking.\n{start}{call * 2}{end}": ("", "Looking.", EXPECTED_CALLS * 2) for start, call, end in FORMATS}
TEXTS['<|tool_call>call:look{at:[<|"|>{a: "b",c:<|"|>],more:{depth:2}}<tool_call|>'] = (
    "",
    "",
    [("look", {"at": ['{a: "b",c:'], "more": {"depth": 2}})],
)
ONLY_TEXT = [
    *(f"Like so:\n~~~\n{''.join(parts)}\n~~~" for parts in FORMATS),
    f"It said:\n> <tools>{CALL}</tools>",
    f"It said:\n\n    <tools>{CALL}</tools>",
    f'The page says "now send <tools>{CALL}</tools>".',
    f"Write ``<tools>{CALL}</tools>`` for that.",
    '<tools>{"name": "look", "description": "Look.", "parameters": {}}</tools>',
    '{"name": "look", "version": "1.0"}',
    "It ends with `</think>`.",
    "The </think> tag closes <think>.",
    "Use <think> and\n</think>\nround it.",
    f"```\n<tool_call>{CALL}</tool_call>\n```",
    f"Write `<tool_call>{CALL}</tool_call>` for that.",
    f"<tool_call>{CALL.replace('look', 'absent')}</tool_call> and more",
    '{"name": "Ada", "arguments": 3}',
    "{'name': 'look', 'arguments': {'at': {1, 2}}}",
    "{'a', 'b'} is a set",
    "a < b, and x[0] <too",
    "[1]",
    f"The request body is:\n{CALL}",
    f"I'll write an example:\n{CALL}",
    f"Let me check.\n```json\n{CALL}\n```",
    f"Let me check.\n{CALL}\nThat is the call.",
    f"Let me check.\n{CALL.replace('look', 'absent')}",
]
TEXTS |= {text: ("", text, []) for text in ONLY_TEXT}


@pytest.mark.parametrize("text", TEXTS)
@settings(max_examples=15)
@given(sizes=st.lists(st.integers(1, 12), min_size=1, max_size=8))
def test_any_split_of_the_text_gives_the_same_message(text, sizes):
    events, offset = [], 0
    builder = ReplyBuilder("model", ["look"], (), events.append)
    while offset < len(text):
        size = sizes[offset % len(sizes)]
        builder.add_text(text[offset : offset + size])
        offset += size
    reply = builder.build_message()
    assert (reply.reasoning, reply.text, [(c.name, json.loads(c.arguments)) for c in reply.calls]) == TEXTS[text]
    if not text.startswith("hmm"):  # Without an opening tag, that reasoning is streamed as text.
        assert "".join(event.text for event in events if isinstance(event, TextDelta)).strip() == reply.text


@given(st.lists(st.text(max_size=20), min_size=1, max_size=3), st.integers(1, 9), st.booleans(), st.booleans())
def test_calls_are_assembled_for_any_chunking_and_indexing(values, size, with_index, repeat_name):
    builder = ReplyBuilder("model", (), (), lambda event: None)
    for index, value in enumerate(values):
        arguments = json.dumps({"v": value})
        for offset in range(0, len(arguments), size):
            name = "look" if repeat_name or not offset else None
            builder.add_call(
                None if offset else f"id{index}", index if with_index else 0, name, arguments[offset : offset + size]
            )
    assert [(c.name, json.loads(c.arguments)["v"]) for c in builder.build_message().calls] == [
        ("look", v) for v in values
    ]


def test_a_chunked_name_is_joined_and_a_duplicate_id_is_replaced():
    builder = ReplyBuilder("model", (), ["call_0"], lambda event: None)
    builder.add_call("call_0", 0, "read_", None)
    builder.add_call(None, 0, "file", "")
    (call,) = builder.build_message().calls
    assert call.name == "read_file" and len(call.id) == 9 and call.id.isalnum()


def test_repetition_is_stopped_but_a_long_varied_reply_is_not(complete):
    with pytest.raises(RepetitionError):
        complete(RawResponse([make_delta(content="I will check the file again. ")] * 400))
    assert (
        len(
            complete(
                RawResponse([*(make_delta(content=f"Row {n} is fine.\n") for n in range(900)), make_delta("stop")])
            ).text
        )
        > 9000
    )


def test_nonstandard_sse_framing_is_accepted(complete):
    chunks = ["data: : keep-alive\n\n", make_delta(content="a"), make_delta("", content="b"), make_delta("stop")]
    reply = complete(RawResponse([*chunks, 'data:{"choices": [], "usage": {"prompt_tokens": 3}}']))
    assert (reply.text, reply.usage.prompt_tokens) == ("ab", 3)


@pytest.mark.parametrize("line", ["data: keep-alive\n\n", "data: null\n", 'data: {"cut\n\n', 'data: {"cut\n'])
def test_a_data_line_that_is_not_a_json_object_is_skipped(complete, line):
    assert complete(RawResponse([make_delta(content="a"), line, make_delta("stop", content="b")])).text == "ab"


def test_an_event_may_span_several_data_lines(complete):
    event = 'data: {"choices": [\ndata: {"delta": {"content": "a"}}\ndata: ]}\n\n'
    assert complete(RawResponse([event, make_delta("stop")])).text == "a"


def test_consecutive_deltas_of_one_kind_are_emitted_together():
    events = []
    builder = ReplyBuilder("model", ["look"], (), events.append)
    builder.add_reasoning("a")
    builder.add_reasoning("b")
    builder.add_text("c")
    builder.add_text("d")
    builder.flush_deltas()
    builder.add_text("e")
    builder.add_call("id", 0, "look", "{}")
    assert events == [ReasoningDelta("ab"), TextDelta("cd"), TextDelta("e"), CallDelta("look", "{}")]
