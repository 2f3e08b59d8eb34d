"""Encode scripted replies as server-sent events for each API protocol."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MODEL = "mock"
CONTEXT_WINDOW = 1_000_000  # So that no side compacts its history in a long run.


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]


Reply = Call | str


def encode_chat_completions_stream(reply: Reply, number: int) -> str:
    delta: dict[str, Any]
    if isinstance(reply, Call):
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
    else:
        delta = {"content": reply}
    finish = "tool_calls" if isinstance(reply, Call) else "stop"
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}},
    ]
    common = {"id": f"reply_{number}", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
    return "".join(f"data: {json.dumps(common | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def encode_responses_stream(reply: Reply, number: int) -> str:
    item: dict[str, Any] = {"id": f"item_{number}", "status": "completed"}
    if isinstance(reply, Call):
        arguments = json.dumps(reply.arguments)
        item |= {"type": "function_call", "call_id": f"call_{number}", "name": reply.tool, "arguments": arguments}
    else:
        item |= {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    response = {"id": f"reply_{number}", "model": MODEL}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    events: list[dict[str, Any]] = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "output": [item], "usage": usage}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


STREAM_ENCODERS: dict[str, Callable[[Reply, int], str]] = {
    "/v1/chat/completions": encode_chat_completions_stream,
    "/v1/responses": encode_responses_stream,
}
MODEL_LIST = json.dumps({"object": "list", "data": [{"id": MODEL, "object": "model", "max_model_len": CONTEXT_WINDOW}]})
