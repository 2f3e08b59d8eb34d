"""Gemini's generateContent."""

from orchestrator.llm.errors import TransientError
from orchestrator.llm.message_transforms import arguments_of, images_after_results
from orchestrator.llm.protocols.base import THINKING_BUDGETS, Adapter, merge_turns
from orchestrator.llm.request import Request
from orchestrator.llm.response_builder import ReplyBuilder
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.messages import AssistantMessage, Json, Message, ToolMessage, Usage

UNSIGNED = {"thoughtSignature": "skip_thought_signature_validator"}
"""What Gemini takes in place of a signature, on a call that it did not make."""


class Gemini(Adapter):
    @property
    def path(self) -> str:
        method = "streamGenerateContent?alt=sse" if self.options.settings.stream else "generateContent"
        return f"/models/{self.options.model}:{method}"

    def body(self, request: Request) -> Json:
        effort = self.options.effort
        tools = [
            {"name": spec["name"], "description": spec["description"], "parametersJsonSchema": spec["parameters"]}
            for spec in request.tools
        ]
        config = {
            "temperature": self.options.temperature,
            "maxOutputTokens": request.max_tokens,
            "thinkingConfig": effort
            and {"includeThoughts": effort != "none", "thinkingBudget": THINKING_BUDGETS[effort]},
        }
        return {
            "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
            "contents": self._contents(request),
            "tools": [{"functionDeclarations": tools}] if tools else None,
            "generationConfig": {name: value for name, value in config.items() if value is not None},
        }

    def read(self, payload: Json, reply: ReplyBuilder) -> None:
        if blocked := (payload.get("promptFeedback") or {}).get("blockReason"):
            raise ModelError(f"The server blocked the request: {blocked}.")
        if usage := payload.get("usageMetadata"):
            output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            reply.usage = Usage.of(usage.get("promptTokenCount"), output, usage.get("cachedContentTokenCount"))
        for candidate in (payload.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or []:
                signature = {key: part[key] for key in UNSIGNED if key in part}
                if call := part.get("functionCall"):
                    reply.add_call(call.get("id"), reply.call_count, call["name"], call.get("args"), signature)
                else:
                    reply.echo |= signature
                    (reply.add_reasoning if part.get("thought") else reply.add_text)(part.get("text") or "")
            match candidate.get("finishReason"):
                case "STOP" | "MAX_TOKENS" as reason:
                    reply.finish(reason)
                case str(reason):
                    raise (TransientError if "MALFORMED" in reason else ModelError)(f"The model stopped: {reason}.")

    def _contents(self, request: Request) -> list[Json]:
        """A turn of results must hold results alone, so what follows them is a turn of its own."""
        turns = merge_turns(map(self._turn, images_after_results(request.messages)), "parts")
        return [turn | {"role": "user"} if turn["role"] == "tool" else turn for turn in turns]

    def _turn(self, message: Message) -> tuple[str, list[Json]]:
        if isinstance(message, ToolMessage):
            response = {"error" if message.is_error else "output": message.text}
            return "tool", [{"functionResponse": {"id": message.call_id, "name": message.name, "response": response}}]
        if isinstance(message, AssistantMessage):
            own = self.wrote(message)
            parts: list[Json] = [{"text": message.text} | (message.echo if own else {})] * bool(message.text.strip())
            for position, call in enumerate(message.calls):
                signature = (call.echo if own else {}) or ({} if position else UNSIGNED)
                parts.append(
                    {"functionCall": {"id": call.id, "name": call.name, "args": arguments_of(call)}} | signature
                )
            return "model", parts
        images = [{"inlineData": {"mimeType": image.mime, "data": image.base64}} for image in message.images]
        return "user", [{"text": message.text}, *images]
