"""OpenAI Chat Completions."""

import re
from collections.abc import Sequence

import msgspec

from orchestrator.llm import quirks
from orchestrator.llm.message_transforms import append_result_images, get_arguments_json
from orchestrator.llm.protocols.base import CACHE_BREAKPOINT, Adapter, AdapterOptions
from orchestrator.llm.request import Request
from orchestrator.llm.response_builder import ReplyBuilder
from orchestrator.protocol.messages import AssistantMessage, Json, Message, ToolMessage, Usage

REASONING_FIELDS = ("reasoning_content", "reasoning")
DEEPSEEK_MODEL = r"deepseek-(v[4-9]|flash|pro|chat|reasoner)[\w.-]*$"
"""Matches the names in DeepSeek's API, which has no effort "none"."""
OPENROUTER_CLAUDE_MODEL = r"~?anthropic/"
"""OpenRouter caches Claude's prompt only on request."""
OPENROUTER_ALIBABA_MODEL = r"qwen/qwen[\d.]*-(coder-)?(max|plus|flash)$"
"""Alibaba caches only up to a marked content block."""


class ChatCompletions(Adapter):
    path = "/chat/completions"

    def __init__(self, options: AdapterOptions) -> None:
        super().__init__(options)
        self._cached_messages: list[Message] = []
        self._encoded: list[msgspec.Raw] = []

    def build_body(self, request: Request) -> Json:
        options, settings = self.options, self.options.settings
        system = [{"role": "system", "content": request.system}] if request.system else []
        uses_toggle = options.effort == "none" and re.match(DEEPSEEK_MODEL, options.model)
        messages: list[Json | msgspec.Raw] = [*system, *self._encode_history(request.messages)]
        if re.match(OPENROUTER_ALIBABA_MODEL, options.model):
            messages[0], messages[-1] = _add_cache_breakpoint(messages[0]), _add_cache_breakpoint(messages[-1])
        return {
            "model": options.model,
            "messages": messages,
            "tools": [{"type": "function", "function": spec} for spec in request.tools] or None,
            "tool_choice": request.tool_choice,
            "response_format": request.output_schema
            and {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.output_schema}},
            "chat_template_kwargs": {"enable_thinking": False} if request.skips_reasoning else None,
            "parallel_tool_calls": settings.parallel_tool_calls if request.tools else None,
            "temperature": self.get_temperature(request),
            "stop": request.stop or None,
            "reasoning_effort": None if uses_toggle else options.effort,
            "thinking": {"type": "disabled"} if uses_toggle else None,
            "cache_control": {"type": "ephemeral"} if re.match(OPENROUTER_CLAUDE_MODEL, options.model) else None,
            "max_completion_tokens" if quirks.COMPLETION_TOKENS in options.quirks else "max_tokens": request.max_tokens,
            "stream": settings.stream or None,
            "return_progress": (settings.stream and options.reports_progress) or None,
            "stream_options": {"include_usage": True} if settings.stream else None,
        }

    def parse_payload(self, payload: Json, reply: ReplyBuilder) -> None:
        if progress := payload.get("prompt_progress"):
            reply.report_progress(progress["processed"] - progress["cache"], progress["total"] - progress["cache"])
        if usage := payload.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
            cached = cached or (payload.get("timings") or {}).get("cache_n")
            counts = usage.get("prompt_tokens"), usage.get("completion_tokens"), cached
            cost = usage.get("cost")
            if usage.get("is_byok"):  # With the user's own provider key, `cost` is only OpenRouter's fee.
                cost = (cost or 0) + ((usage.get("cost_details") or {}).get("upstream_inference_cost") or 0)
            reply.usage = Usage.from_counts(*counts, details.get("cache_write_tokens"), cost=cost)
        for choice in (payload.get("choices") or [])[:1]:
            full_message = choice.get("message") if not choice.get("delta") else None
            self._parse_delta(full_message or choice.get("delta") or {}, reply, is_full_message=bool(full_message))
            if full_message or choice.get("finish_reason"):
                reply.mark_complete(choice.get("finish_reason"))

    def _parse_delta(self, delta: Json, reply: ReplyBuilder, *, is_full_message: bool) -> None:
        for field in REASONING_FIELDS:
            if reasoning := delta.get(field):
                reply.echo["reasoning_field"] = field
                reply.add_reasoning(reasoning)
                break
        for detail in delta.get("reasoning_details") or []:
            _merge_reasoning_detail(reply.echo.setdefault("reasoning_details", []), detail)
        reply.echo |= _get_extra_content(delta)
        content = delta.get("content") or delta.get("refusal") or ""
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            if thinking := part.get("thinking"):
                reply.add_reasoning("".join(each.get("text", "") for each in thinking))
            reply.add_text(part.get("text") or "")
        for list_index, call in enumerate(delta.get("tool_calls") or []):
            function = call.get("function") or {}
            index = list_index if is_full_message else call.get("index")
            reply.add_call(
                call.get("id"), index, function.get("name"), function.get("arguments"), _get_extra_content(call)
            )

    def _encode_history(self, messages: Sequence[Message]) -> list[msgspec.Raw]:
        """Return `messages` as JSON, encoding only those added since the previous request."""
        if list(messages[: len(self._cached_messages)]) != self._cached_messages:
            self._cached_messages, self._encoded = [], []
        new_messages = messages[len(self._cached_messages) :]
        self._encoded += [
            msgspec.Raw(msgspec.json.encode(self._convert_message(each))) for each in append_result_images(new_messages)
        ]
        self._cached_messages += new_messages
        return self._encoded

    def _convert_message(self, message: Message) -> Json:
        if isinstance(message, ToolMessage):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        if isinstance(message, AssistantMessage):
            return self._convert_assistant_message(message)
        detail = self.options.settings.vision_image_detail
        images = [{"type": "image_url", "image_url": {"url": image.url, "detail": detail}} for image in message.images]
        return {
            "role": "user",
            "content": [{"type": "text", "text": message.text}, *images] if images else message.text,
        }

    def _convert_assistant_message(self, message: AssistantMessage) -> Json:
        is_own = self.is_own_message(message)
        converted: Json = {"role": "assistant", "content": message.text}
        for call in message.calls:
            function = {"name": call.name, "arguments": get_arguments_json(call)}
            tool_call = {"id": call.id, "type": "function", "function": function}
            converted.setdefault("tool_calls", []).append(tool_call | call.echo if is_own else tool_call)
        if quirks.ALWAYS_REASONING in self.options.quirks:
            converted["reasoning_content"] = ""
        for field, value in message.echo.items() if is_own else ():
            converted |= {value: message.reasoning} if field == "reasoning_field" else {field: value}
        return converted


def _add_cache_breakpoint(message: Json | msgspec.Raw) -> Json:
    fields: Json = message if isinstance(message, dict) else msgspec.json.decode(message)
    content = fields["content"]
    *blocks, last_block = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return fields | {"content": [*blocks, last_block | CACHE_BREAKPOINT]}


def _get_extra_content(part: Json) -> Json:
    return {"extra_content": part["extra_content"]} if part.get("extra_content") else {}


def _merge_reasoning_detail(details: list[Json], fragment: Json) -> None:
    """Merge `fragment` into the last block of `details`, or append it. A signature covers a complete block."""
    last = details[-1] if details else {}
    field = next((name for name in ("text", "summary") if name in last), None)
    if field and all(last.get(key) == fragment.get(key) for key in ("type", "index")):
        last |= {key: value for key, value in fragment.items() if value} | {
            field: (last[field] or "") + (fragment.get(field) or "")
        }
    else:
        details.append(dict(fragment))
