import asyncio
import json

import pytest

from orchestrator.config.providers import Price
from orchestrator.config.settings import Settings
from orchestrator.llm.catalogue import Catalogue
from orchestrator.llm.models import ModelInfo
from orchestrator.protocol.messages import ToolMessage, Usage, UserMessage
from tests.support.server import FakeServer, RawResponse, make_call

THINKING_BLOCK = {"type": "thinking", "thinking": "Hmm.", "signature": "SIGNED"}
TOOL_USE_BLOCK = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"at": "x"}}
ANTHROPIC_USAGE = {"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10}
ITEMS = [
    {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "Hmm."}],
        "encrypted_content": "SIGNED",
    },
    {"type": "message", "content": [{"type": "output_text", "text": "Looking."}]},
    {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "look", "arguments": '{"at": "x"}'},
]
RESPONSE = {
    "output": ITEMS,
    "usage": {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 80}},
}
PARTS = [
    {"text": "Hmm.", "thought": True},
    {"text": "Looking."},
    {"functionCall": {"name": "look", "args": {"at": "x"}}, "thoughtSignature": "SIGNED"},
]
GEMINI_USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 80,
    "candidatesTokenCount": 4,
    "thoughtsTokenCount": 3,
}
GEMINI_END = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": GEMINI_USAGE}


def generate_block_events(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)


STREAMS = {
    "anthropic": [
        {"type": "message_start", "message": {"usage": ANTHROPIC_USAGE | {"output_tokens": 1}}},
        *generate_block_events(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "Hmm."},
            {"type": "signature_delta", "signature": "SIGNED"},
        ),
        *generate_block_events(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking."}),
        *generate_block_events(
            2,
            TOOL_USE_BLOCK | {"input": {}},
            *({"type": "input_json_delta", "partial_json": s} for s in ('{"at":', ' "x"}')),
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    ],
    "responses": [
        {"type": "response.reasoning_summary_text.delta", "delta": "Hmm."},
        {"type": "response.output_text.delta", "delta": "Looking."},
        *({"type": "response.output_item.done", "item": item} for item in ITEMS),
        {"type": "response.completed", "response": RESPONSE},
    ],
    "gemini": [*({"candidates": [{"content": {"parts": [part]}}]} for part in PARTS), GEMINI_END],
}
FULL_RESPONSES = {
    "anthropic": {
        "type": "message",
        "content": [THINKING_BLOCK, {"type": "text", "text": "Looking."}, TOOL_USE_BLOCK],
        "usage": ANTHROPIC_USAGE | {"output_tokens": 7},
    },
    "responses": RESPONSE,
    "gemini": GEMINI_END | {"candidates": [{"content": {"parts": PARTS}, "finishReason": "STOP"}]},
}
KEY_HEADERS = {"anthropic": "x-api-key", "responses": "Authorization", "gemini": "x-goog-api-key"}


@pytest.fixture(autouse=True)
def disabled_history_check(monkeypatch):
    monkeypatch.setattr("tests.support.server.check_history", lambda messages: None)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("protocol", STREAMS)
def test_every_protocol_gives_the_same_reply(complete, server, protocol, stream):
    response = RawResponse(STREAMS[protocol] if stream else [json.dumps(FULL_RESPONSES[protocol], indent=1)])
    reply = complete(response, protocol=protocol, stream=stream, api_key="the-key")
    assert (reply.reasoning, reply.text) == ("Hmm.", "Looking.")
    assert [(each.name, json.loads(each.arguments)) for each in reply.calls] == [("look", {"at": "x"})]
    assert reply.usage == Usage(100, 7, 80, 10 if protocol == "anthropic" else 0)
    assert "the-key" in server.headers[0][KEY_HEADERS[protocol]]


@pytest.mark.parametrize("second", STREAMS)
@pytest.mark.parametrize("first", STREAMS)
def test_a_signature_is_resent_only_with_its_original_protocol(complete, server, first, second):
    reply = complete(RawResponse(STREAMS[first]), protocol=first)
    history = [UserMessage("go"), reply, ToolMessage(reply.calls[0].id, "look", "seen"), UserMessage("more")]
    complete(RawResponse(STREAMS[second]), protocol=second, messages=history, reasoning_effort="high")
    sent = json.dumps(server.requests[-1])
    assert ("SIGNED" in sent) == (first == second) and "seen" in sent and ("high" in sent or "thinkingBudget" in sent)
    if second == "anthropic":
        _, assistant_turn, result_turn = server.requests[-1]["messages"]
        assert (
            result_turn["content"][0]["tool_use_id"] == assistant_turn["content"][-1]["id"]
            and sent.count("ephemeral") == 3
        )
    if second == "gemini":
        assert "thoughtSignature" in server.requests[-1]["contents"][1]["parts"][-1]


@pytest.mark.parametrize("protocol", STREAMS)
def test_a_truncated_stream_is_retried(complete, server, protocol):
    complete(RawResponse(STREAMS[protocol][:-1]), RawResponse(STREAMS[protocol]), protocol=protocol)
    assert len(server.requests) == 2


def test_switching_providers_keeps_history_and_isolates_api_keys(user):
    other = FakeServer()
    try:
        user.write_user_config(providers={"lab": {"api_base": other.url + "/", "api_key": "the-labs-own-key"}})
        user.run_scripted_turn(make_call("env_info"), prompt="first")
        user.run_scripted_turn(flags=["-c", "--model", "lab:big:8b"])
        assert other.requests[0]["model"] == "big:8b" and "first" in str(other.requests[0])
        assert [headers["Authorization"] for headers in other.headers] == ["Bearer the-labs-own-key"]
    finally:
        other.stop()


def test_the_catalogue_adds_missing_metadata_and_is_cached_offline(home, server):
    entry = {"cost": {"input": 1, "output": 2}, "limit": {"context": 9000}, "modalities": {"input": ["text"]}}
    server.pages["/api.json"] = {"acme": {"api": "https://api.acme.invalid/v1", "models": {"m": entry}}}
    catalogue = Catalogue(Settings(catalogue_url=server.url.replace("/v1", "/api.json")))
    assert catalogue.enrich_model_info("api.acme.invalid", ModelInfo("m")) == ModelInfo("m")
    asyncio.run(catalogue.refresh_cache())
    server.pages.clear()
    asyncio.run(catalogue.refresh_cache())
    assert catalogue.enrich_model_info("api.acme.invalid", ModelInfo("m")) == ModelInfo(
        "m", 9000, price=Price(1, 2), supports_images=False
    )
    assert catalogue.enrich_model_info("elsewhere.invalid", ModelInfo("m")) == ModelInfo("m")
