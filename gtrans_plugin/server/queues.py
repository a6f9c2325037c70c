"""Who gets the model when.

Short requests and long ones have a queue each, and the two run side by side, so a short request never waits for a long
one. Short requests that wait together share a batch. Long ones take turns, a batch at a time.

Both queues raise `asyncio.QueueFull` at once if too many wait, and drop the work of a caller that is cancelled.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
Pause = Callable[[int], object]  # long work calls it after each batch, as it would report its progress

SHORT = 300  # characters: a sentence or two
BATCH_CHARACTERS = 4096  # no more joins a batch beyond this, so that nobody waits long for its end


def size_of(texts: Sequence[str]) -> int:
    return sum(len(text) + 1 for text in texts)


class _Job(NamedTuple):
    route: Hashable
    texts: list[str]
    answer: "asyncio.Future[list[Any]]"


class SharedBatches:
    """The queue of short requests. `translate` takes a route and texts, and runs apart from the server's loop."""

    def __init__(self, translate: Callable[[Any, Sequence[str]], list[Any]], most_waiting: int) -> None:
        self._translate = translate
        self._waiting: asyncio.Queue[_Job] = asyncio.Queue(most_waiting)

    async def translate(self, route: Hashable, texts: list[str]) -> list[Any]:
        job = _Job(route, texts, asyncio.get_running_loop().create_future())
        self._waiting.put_nowait(job)
        return await job.answer

    async def work(self) -> None:
        with ThreadPoolExecutor(1) as thread:
            while True:
                for jobs in await self._next_batches():
                    await self._answer(jobs, thread)

    async def _next_batches(self) -> list[list[_Job]]:
        by_route, size = defaultdict[Hashable, list[_Job]](list), 0
        while not by_route or (size < BATCH_CHARACTERS and not self._waiting.empty()):
            job = await self._waiting.get()
            by_route[job.route].append(job)
            size += size_of(job.texts)
        return list(by_route.values())

    async def _answer(self, jobs: list[_Job], thread: ThreadPoolExecutor) -> None:
        if not (jobs := [job for job in jobs if not job.answer.cancelled()]):
            return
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


class _Dropped(BaseException):
    """Unwinds work that nobody waits for. Like a cancellation, it passes the handlers of errors."""


@dataclass(eq=False)
class _Player:
    used: float = 0.0  # seconds of the model's time, counted on from where the others stood when it came
    is_dropped: bool = False
    has_turn: threading.Event = field(default_factory=threading.Event)


class Turns:
    """The queue of long requests. Each has a thread, and the one that has had the least time runs."""

    def __init__(self, most_waiting: int) -> None:
        self._places = asyncio.Semaphore(1 + most_waiting)
        self._threads = ThreadPoolExecutor(1 + most_waiting)
        self._lock = threading.Lock()
        self._players: list[_Player] = []
        self._running: _Player | None = None
        self._since = 0.0

    async def run(self, work: Callable[[Pause], Result]) -> Result:
        if self._places.locked():
            raise asyncio.QueueFull
        player = _Player()
        async with self._places:
            try:
                return await asyncio.wrap_future(self._threads.submit(self._play, player, work))
            finally:
                player.is_dropped = True

    def _play(self, player: _Player, work: Callable[[Pause], Result]) -> Result:
        with self._lock:
            player.used = self._running.used if self._running else 0.0
            self._players.append(player)
            if self._running is None:
                self._pass_turn()
        try:
            self._wait(player)
            return work(partial(self._pause, player))
        finally:
            with self._lock:
                self._players.remove(player)
                self._pass_turn()

    def _pause(self, player: _Player, _: int) -> None:
        with self._lock:
            player.used += time.perf_counter() - self._since
            player.has_turn.clear()
            self._pass_turn()
        self._wait(player)

    def _pass_turn(self) -> None:
        """One that is dropped comes first, since it only has to free its memory."""
        self._running = min(self._players, key=lambda player: (not player.is_dropped, player.used), default=None)
        self._since = time.perf_counter()
        if self._running:
            self._running.has_turn.set()

    @staticmethod
    def _wait(player: _Player) -> None:
        player.has_turn.wait()
        if player.is_dropped:
            raise _Dropped
