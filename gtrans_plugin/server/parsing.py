"""Reads and writes uploaded files in a process of their own.

A large file takes seconds to parse. A thread would hold Python's lock against every other request for that long, and
could not be stopped when its client goes.
"""

import asyncio
import pickle
import sys
from collections.abc import Callable, Sequence
from subprocess import DEVNULL, PIPE
from typing import Any, TypeVar

from ..documents import Document
from ..documents.job import Entry
from ..errors import InputError

Result = TypeVar("Result")
Remarks = dict[int, Entry]  # by the segment's number


async def in_own_process(work: Callable[..., Result], *arguments: Any) -> Result:
    """Raises the work's `InputError`. The child's messages are dropped, since they may quote the file."""
    program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import answer_parent; answer_parent()"
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
    )
    try:
        answer, _ = await child.communicate(pickle.dumps((work, arguments)))
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise ChildProcessError
    if isinstance(result := pickle.loads(answer), InputError):
        raise result
    return result


def answer_parent() -> None:
    work, arguments = pickle.load(sys.stdin.buffer)
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # a parser may print
    try:
        result = work(*arguments)
    except InputError as error:
        result = InputError(str(error))
    output.write(pickle.dumps(result))
    output.flush()


def write(document: Document, texts: Sequence[str], doubted: set[int]) -> tuple[bytes, Remarks]:
    """The translated document, and remarks on the segments that are `doubted`, or that writing casts doubt on."""
    content, entries = document.write_with_doubts(texts)
    return content, {at: entry for at, entry in enumerate(entries) if entry.reasons or at in doubted}
