"""LibreTranslate's routes and its form of errors, `{"error": message}`, and the page."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from ..documents import EXTENSIONS
from ..errors import InputError
from .access import Access, Guard
from .answers import Answers
from .downloads import Downloads
from .languages import AUTO, described
from .models import Models
from .receiving import read_fields, while_connected
from .request import FileRequest, TextRequest, TranslationRequest

logger = logging.getLogger(__name__)

FORM_BYTES = 1000  # of a request, apart from its text or its file
MOST_CHARACTER_BYTES = 12  # of one character, when it is escaped in JSON or in a form
FILES_IN_MEMORY = 20  # of the largest size
TYPING_PAUSE = 300  # milliseconds, after which a page asks for the translation

PAGE_FILES = {
    "index.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# A translated page is its sender's, so it must never run as one of ours.
FILE_HEADERS = PAGE_HEADERS | {"Content-Security-Policy": "sandbox", "Cache-Control": "no-store"}


@dataclass
class Limits:
    max_bytes: int
    max_file_bytes: int
    max_queue: int


def make_app(models: Models, api_key: str | None, limits: Limits, access: Access) -> FastAPI:
    answers = Answers(models, limits.max_queue, limits.max_file_bytes)
    downloads = Downloads(FILES_IN_MEMORY * limits.max_file_bytes)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(answers.short.work())
        yield
        worker.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=list(access.origins),
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Content-Disposition"],
        )
    app.add_middleware(Guard, access=access)

    async def answered(request: Request, max_bytes: int, work: Callable[[dict[str, Any]], Awaitable[Any]]) -> Response:
        fields = await read_fields(request, max_bytes)
        if api_key and not hmac.compare_digest(ascii(fields.get("api_key")), ascii(api_key)):
            raise HTTPException(403, "Invalid API key")
        try:
            return JSONResponse(await while_connected(request, work(fields)))
        except HTTPException:
            raise
        except InputError as error:
            raise HTTPException(400, f"Invalid request: {error}") from None
        except asyncio.QueueFull:
            raise HTTPException(429, "Slow down: too many requests are waiting", {"Retry-After": "1"}) from None
        except Exception as error:
            logger.error("a translation failed with %s", type(error).__name__)  # its message may quote the text
            raise HTTPException(500, "Cannot translate text") from None

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.api_route("/languages", methods=["GET", "POST"])
    async def languages() -> Response:
        return JSONResponse(models.languages.listed())

    @app.get("/frontend/settings")
    async def settings() -> Response:
        return JSONResponse(_settings(models, bool(api_key), limits))

    @app.post("/translate")
    async def translate(request: Request) -> Response:
        return await answered(
            request, limits.max_bytes, lambda fields: answers.to_texts(TranslationRequest.from_fields(fields))
        )

    @app.post("/detect")
    async def detect(request: Request) -> Response:
        return await answered(
            request, limits.max_bytes, lambda fields: answers.detection(TextRequest.from_fields(fields).texts)
        )

    @app.post("/translate_file")
    async def translate_file(request: Request) -> Response:
        async def work(fields: dict[str, Any]) -> dict[str, Any]:
            asked = FileRequest.from_fields(fields)
            if len(asked.file.content) > limits.max_file_bytes:
                raise HTTPException(
                    413, f"Invalid request: the file is over the limit of {limits.max_file_bytes} bytes"
                )
            with downloads.room_for(asked.file):
                file, about = await answers.to_file(asked)
            return {"translatedFileUrl": str(request.url_for("download_file", ticket=downloads.put(file))), **about}

        has_file = request.headers.get("content-type", "").lower().startswith("multipart/")
        most = limits.max_file_bytes + FORM_BYTES + len(api_key or "") if has_file else limits.max_bytes
        return await answered(request, most, work)

    @app.get("/download_file/{ticket}")
    async def download_file(ticket: str) -> Response:
        if (file := downloads.take(ticket)) is None:
            raise HTTPException(404, "There is no such file: each can be fetched once, within ten minutes")
        name = quote(file.name, safe="")
        disposition = f'attachment; filename="{name}"' + ("" if name == file.name else f"; filename*=UTF-8''{name}")
        headers = FILE_HEADERS | {"Content-Disposition": disposition}
        return Response(file.content, headers=headers, media_type="application/octet-stream")

    @app.post("/suggest")
    async def suggest() -> Response:
        raise HTTPException(403, "Suggestions are disabled on this server.")

    for name, media_type in PAGE_FILES.items():
        app.add_route("/" + name.removesuffix("index.html"), _page_file(name, media_type))
    return app


def _page_file(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    content = (files(__package__) / "page" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=media_type)

    return send


def _settings(models: Models, has_key: bool, limits: Limits) -> dict[str, Any]:
    source, target = models.languages.directions[0]
    is_ambiguous = len(models.languages.sources(target)) > 1
    return {
        "charLimit": max((limits.max_bytes - FORM_BYTES) // MOST_CHARACTER_BYTES, 1),
        "frontendTimeout": TYPING_PAUSE,
        "apiKeys": has_key,
        "keyRequired": has_key,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": list(EXTENSIONS),
        "language": {
            "source": {"code": AUTO, "name": "Auto Detect"} if is_ambiguous else described(source),
            "target": described(target),
        },
        "maxBytes": limits.max_bytes,
        "maxFileBytes": limits.max_file_bytes,
    }
