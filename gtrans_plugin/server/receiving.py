"""Reads a request's fields within limits of size and time, and notices when its client has gone."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.h11_impl import H11Protocol

Result = TypeVar("Result")

STALL_SECONDS = 20.0
LEAST_RATE = 2000  # bytes a second; a trickle would otherwise hold its place for ever


class Upload(NamedTuple):
    name: str
    content: bytes


class ImpatientProtocol(H11Protocol):
    """Closes a connection whose request's head does not arrive, for which uvicorn would wait for ever."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._set_timer(is_waiting=True)

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        super().data_received(data)
        self._set_timer(is_waiting=self.cycle is cycle and (cycle is None or cycle.response_complete))

    def connection_lost(self, exc: Exception | None) -> None:
        self._set_timer(is_waiting=False)
        super().connection_lost(exc)

    def _set_timer(self, is_waiting: bool) -> None:
        if is_waiting:
            self._timer = self._timer or self.loop.call_later(STALL_SECONDS, self.transport.close)
        elif self._timer:
            self._timer.cancel()
            self._timer = None


async def read_fields(request: Request, max_bytes: int) -> dict[str, Any]:
    """From JSON or a form, and the query. A form's `q` that is given again is a list."""
    body, query = await _read_body(request, max_bytes), _collected(_url_encoded(request.scope["query_string"]))
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if "json" in media_type:
        return query | _json_object(body)
    if media_type == "application/x-www-form-urlencoded":
        return query | _collected(_url_encoded(body))

    async def replay() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay).form() as form:
        items = [
            (name, value if isinstance(value, str) else Upload(value.filename or "", await value.read()))
            for name, value in form.multi_items()
        ]
    return query | _collected(items)


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Cancels the work if the client hangs up. The body has been read, so that is all that can still arrive."""
    working, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(400, "Invalid request: the client has gone")
        return working.result()
    finally:
        working.cancel()
        gone.cancel()


async def _read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"Invalid request: the body is over the limit of {max_bytes} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body, chunks, start = bytearray(), request.stream(), time.monotonic()
    try:
        while True:
            lag = time.monotonic() - start - len(body) / LEAST_RATE
            if not (chunk := await asyncio.wait_for(anext(chunks), STALL_SECONDS - max(lag, 0))):
                return bytes(body)
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "Invalid request: the body is cut short") from None
    except asyncio.TimeoutError:
        raise HTTPException(408, "Invalid request: the upload has stalled", {"Connection": "close"}) from None
    finally:
        await chunks.aclose()


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise HTTPException(400, "Invalid JSON format: expected one object")
    return fields


def _url_encoded(content: bytes) -> list[tuple[str, str]]:
    """Starlette would read the bytes that are not escaped, as `curl -d` sends them, as Latin-1."""
    try:
        return parse_qsl(content.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, "Invalid request: the form is not UTF-8") from None


def _collected(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for name, value in items:
        values[name].append(value)
    return {name: given if name in ("q", "file") and len(given) > 1 else given[-1] for name, given in values.items()}
