"""HTTP/1.1 transport with keep-alive connections, without TLS or proxy support."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import SplitResult

import h11

from orchestrator.llm.transport.base import Response, UnreachableError

MAX_UNBATCHED_READS, BATCH_DELAY_SECONDS = 20, 0.03


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(h11.CLIENT)
        self.small_read_count = 0
        self.is_reused = False

    async def send_request(self, request: h11.Request, body: bytes) -> object | None:
        """Return the response's head, or None if the server closed this connection while it was being reused."""
        self.writer.writelines(self.http.send(part) or b"" for part in (request, h11.Data(body), h11.EndOfMessage()))
        try:
            return await self.receive_event()
        except ConnectionError:
            if not self.is_reused:
                raise
            self.writer.transport.abort()
            return None

    async def receive_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA or isinstance(event, h11.InformationalResponse):
            if event is h11.NEED_DATA:
                if self.small_read_count > MAX_UNBATCHED_READS:
                    await self._wait_for_batch()
                data = await self.reader.read(2**16)
                self.small_read_count = self.small_read_count + 1 if len(data) < 2**15 else 0
                if not data and self.http.their_state is h11.SEND_RESPONSE:
                    raise ConnectionResetError("the server closed the connection without a response")
                self.http.receive_data(data)
        return event

    async def _wait_for_batch(self) -> None:
        """Pause reading to batch small chunks. One event loop wake-up per token costs more than processing it."""
        transport = self.writer.transport
        assert isinstance(transport, asyncio.Transport)
        transport.pause_reading()
        await asyncio.sleep(BATCH_DELAY_SECONDS)
        transport.resume_reading()

    async def iterate_body(self) -> AsyncIterator[bytes]:
        """Yield the body, with all HTTP chunks of one read joined, since a server sends one chunk per token."""
        event = await self.receive_event()
        while isinstance(event, h11.Data):
            chunks = []
            while isinstance(event, h11.Data):
                chunks.append(event.data)
                event = self.http.next_event()
            yield b"".join(chunks)
            if event is h11.NEED_DATA:
                event = await self.receive_event()


class H11Transport:
    def __init__(self, url: SplitResult, connect_timeout: float) -> None:
        self._url, self._connect_timeout = url, connect_timeout
        self._idle: list[_Connection] = []

    @asynccontextmanager
    async def send_request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[Response]:
        framing = {"Host": self._url.netloc, "Content-Length": str(len(body)), "Accept-Encoding": "identity"}
        connection = await self._acquire_connection()
        try:
            request = h11.Request(method=method, target=target, headers=[*framing.items(), *headers.items()])
            while (head := await connection.send_request(request, body)) is None:
                connection = await self._acquire_connection()
            assert isinstance(head, h11.Response)
            fields = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            yield Response(head.status_code, fields, connection.iterate_body())
        except h11.ProtocolError as error:
            raise ConnectionError(str(error)) from None
        finally:
            if connection.http.our_state is connection.http.their_state is h11.DONE:
                connection.http.start_next_cycle()
                connection.small_read_count, connection.is_reused = 0, True
                self._idle.append(connection)
            else:
                connection.writer.transport.abort()  # Closing the connection also makes the server stop generating.

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().writer.close()

    async def _acquire_connection(self) -> _Connection:
        while self._idle:
            connection = self._idle.pop()
            if not connection.reader.at_eof() and not connection.writer.is_closing():
                return connection
            connection.writer.close()
        try:
            async with asyncio.timeout(self._connect_timeout):
                return _Connection(*await asyncio.open_connection(self._url.hostname, self._url.port or 80))
        except (OSError, UnicodeError) as error:
            error_number = getattr(error, "errno", None) or 0
            raise UnreachableError(
                os.strerror(error_number) if error_number > 0 else str(error) or "timed out"
            ) from None
