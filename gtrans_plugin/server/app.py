"""LibreTranslate's routes and its form of errors, `{"error": message}`."""

import asyncio
import hmac
import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..errors import InputError
from .batching import Batcher
from .models import Models, Route
from .request import TranslationRequest

logger = logging.getLogger(__name__)

MOST_ALTERNATIVES = 4


def make_app(models: Models, api_key: str | None, max_bytes: int, max_queue: int) -> FastAPI:
    batcher = Batcher(models.translate, max_queue)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(batcher.work())
        yield
        worker.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.get("/health")
    async def health() -> JSONResponse:
        return JSONResponse({"status": "ok"})

    @app.api_route("/languages", methods=["GET", "POST"])
    async def languages() -> JSONResponse:
        return JSONResponse(models.languages())

    @app.post("/translate")
    async def translate(request: Request) -> JSONResponse:
        fields = await _fields(request, max_bytes)
        if api_key and not hmac.compare_digest(ascii(fields.get("api_key")), ascii(api_key)):
            raise HTTPException(403, "Invalid API key")
        try:
            return JSONResponse(await _answer(fields, models, batcher))
        except InputError as error:
            raise HTTPException(400, f"Invalid request: {error}") from None
        except asyncio.QueueFull:
            raise HTTPException(429, f"Slow down: {max_queue} requests are waiting", {"Retry-After": "1"}) from None
        except Exception as error:
            logger.error("a translation failed with %s", type(error).__name__)  # its message may quote the text
            raise HTTPException(500, "Cannot translate text") from None

    return app


async def _fields(request: Request, max_bytes: int) -> Mapping[str, Any]:
    """From JSON or a form, and the query."""
    too_large = HTTPException(413, f"Invalid request: the body is over the limit of {max_bytes} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "Invalid request: the body is cut short") from None

    async def replay() -> dict[str, Any]:
        return {"type": "http.request", "body": bytes(body)}

    if "json" not in request.headers.get("content-type", "").partition(";")[0].lower():
        async with Request(request.scope, replay).form() as form:
            return {**request.query_params, **form}
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise HTTPException(400, "Invalid JSON format: expected one object")
    return {**request.query_params, **fields}


async def _answer(fields: Mapping[str, Any], models: Models, batcher: Batcher) -> dict[str, Any]:
    asked = TranslationRequest.from_fields(fields)
    source, target = models.direction(asked.source, asked.target)
    found = await batcher.translate(Route(source, target, 1 + min(asked.alternatives, MOST_ALTERNATIVES)), asked.texts)
    columns: dict[str, list[Any]] = {"translatedText": [best for best, *_ in found]}
    if asked.source == "auto":
        columns["detectedLanguage"] = [{"language": source, "confidence": 0}] * len(found)  # assumed, not detected
    if asked.alternatives:
        columns["alternatives"] = [list(dict.fromkeys(ranked))[1:] for ranked in found]
    return {name: column[0] if isinstance(asked.q, str) else column for name, column in columns.items()}
