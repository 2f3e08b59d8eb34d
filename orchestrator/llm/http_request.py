"""Send one completion request and read its response, with an idle timeout."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from orchestrator.llm.endpoint import Endpoint
from orchestrator.llm.errors import TransientError, classify_error
from orchestrator.llm.protocols.base import Adapter
from orchestrator.llm.response_builder import ReplyBuilder
from orchestrator.llm.stream import DONE, parse_payloads
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.events import Sink, StillWaiting
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import mask_secrets

WAITING_EVENT_INTERVAL_SECONDS = 30


async def stream_completion(endpoint: Endpoint, adapter: Adapter, body: Json, reply: ReplyBuilder, emit: Sink) -> None:
    """Stream the response into `reply`. A local server has no first-token timeout: prefill can take many minutes."""
    settings, loop, start_time = adapter.options.settings, asyncio.get_running_loop(), time.monotonic()
    is_local, timeout = endpoint.is_local, settings.request_timeout

    waiting_timer: asyncio.TimerHandle

    def emit_waiting_event() -> None:
        nonlocal waiting_timer
        if not reply.has_started:
            emit(StillWaiting(time.monotonic() - start_time))
            waiting_timer = loop.call_later(WAITING_EVENT_INTERVAL_SECONDS, emit_waiting_event)

    async def extend_idle_timeout(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            yield chunk
            reply.flush_deltas()
            if reply.has_started or reply.is_complete or not is_local:
                idle_timeout.reschedule(loop.time() + (min(timeout, 5) if reply.is_complete else timeout))

    waiting_timer = loop.call_later(WAITING_EVENT_INTERVAL_SECONDS, emit_waiting_event)
    try:
        async with (
            asyncio.timeout(None if is_local else timeout) as idle_timeout,
            endpoint.post_json(adapter.path, body) as response,
        ):
            async for payload in parse_payloads(extend_idle_timeout(response.chunks)):
                if payload.get("error") or "error" in (payload.get("object"), payload.get("type")):
                    raise classify_error(None, mask_secrets(json.dumps(payload), settings.secrets))
                reply.is_complete |= payload is DONE
                _parse_payload(adapter, payload, reply)
    except TimeoutError:
        if not reply.is_complete:
            raise TransientError(f"{endpoint.address} sent no data for {timeout:g} s (request_timeout).") from None
    finally:
        waiting_timer.cancel()
        reply.flush_deltas()
    if not reply.is_complete:
        raise TransientError("The response stream ended before the reply was complete.")


def _parse_payload(adapter: Adapter, payload: Json, reply: ReplyBuilder) -> None:
    try:
        adapter.parse_payload(payload, reply)
    except (AttributeError, TypeError, LookupError):
        raise ModelError(f"The server sent something that is not a reply: {str(payload)[:300]}") from None
