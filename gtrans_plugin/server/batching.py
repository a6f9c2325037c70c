"""Requests that wait while the model is busy are translated together."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from .models import Route

Translations = list[list[str]]

BATCH_CHARACTERS = 20_000  # no more requests join a batch beyond this, so that the first ones do not wait for long


class Job(NamedTuple):
    route: Route
    texts: list[str]
    answer: "asyncio.Future[Translations]"


class Batcher:
    """The models run in one thread, apart from the server's loop."""

    def __init__(self, translate: Callable[[Route, Sequence[str]], Translations], most_waiting: int) -> None:
        self._translate = translate
        self._waiting: asyncio.Queue[Job] = asyncio.Queue(most_waiting)

    async def translate(self, route: Route, texts: list[str]) -> Translations:
        """Raises `asyncio.QueueFull` at once if too many wait."""
        job = Job(route, texts, asyncio.get_running_loop().create_future())
        self._waiting.put_nowait(job)
        return await job.answer

    async def work(self) -> None:
        with ThreadPoolExecutor(1) as thread:
            while True:
                for jobs in await self._next_batches():
                    await self._answer(jobs, thread)

    async def _next_batches(self) -> list[list[Job]]:
        by_route, size = defaultdict[Route, list[Job]](list), 0
        while not by_route or (size < BATCH_CHARACTERS and not self._waiting.empty()):
            job = await self._waiting.get()
            by_route[job.route].append(job)
            size += sum(map(len, job.texts))
        return list(by_route.values())

    async def _answer(self, jobs: list[Job], thread: ThreadPoolExecutor) -> None:
        texts = [text for job in jobs for text in job.texts]
        try:
            found = iter(await asyncio.wrap_future(thread.submit(self._translate, jobs[0].route, texts)))
        except Exception as error:
            if len(jobs) > 1:  # so that only the request at fault fails
                for job in jobs:
                    await self._answer([job], thread)
            elif not jobs[0].answer.done():
                jobs[0].answer.set_exception(error)
            return
        for job in jobs:
            own = list(islice(found, len(job.texts)))
            if not job.answer.done():
                job.answer.set_result(own)
