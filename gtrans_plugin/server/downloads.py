"""Translated files on their way back. They are only ever in memory."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from .receiving import Upload

KEPT_SECONDS = 600


class Downloads:
    """A file can be fetched once, with a ticket that only its sender is told."""

    def __init__(self, most_bytes: int) -> None:
        self._free_bytes = most_bytes
        self._files: dict[str, Upload] = {}

    @contextmanager
    def room_for(self, upload: Upload) -> Iterator[None]:
        """Counts a file while it is translated. A full store refuses it, so that nobody can push out another's."""
        if len(upload.content) > self._free_bytes:
            raise asyncio.QueueFull
        self._free_bytes -= len(upload.content)
        try:
            yield
        finally:
            self._free_bytes += len(upload.content)

    def put(self, file: Upload) -> str:
        """Gives the ticket."""
        ticket = secrets.token_urlsafe(32)
        self._files[ticket] = file
        self._free_bytes -= len(file.content)
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self.take, ticket)
        return ticket

    def take(self, ticket: str) -> Upload | None:
        if file := self._files.pop(ticket, None):
            self._free_bytes += len(file.content)
        return file
