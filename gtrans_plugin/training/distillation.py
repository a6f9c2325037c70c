"""`--teacher`: the student trains on a teacher's translations in place of the references (Kim and Rush 2016).

The translations are kept as they come, a line for each source and an empty one for a broken translation, so a run that
was stopped goes on from there. A pair of the corpus that gets no sound translation keeps its reference.
"""

import gc
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import torch

from ..corpus.seen import sentence_key
from ..files import staging_file
from ..inference.results import Translation
from ..inference.translator import Translator
from ..text.lines import read_lines, tidy
from .delivery import score
from .layout import DISTILLED
from .monolingual import CHUNK_LINES, HELD_OUT, NO_TIME, OVER_LONG, TRANSLATED, AddedText, HeldOut, describe
from .plan import MAX_LENGTH
from .planning import TEACHER_SHARE
from .record import Distilled, Measured
from .run import Run
from .survey import BYTES_PER_TOKEN, Survey
from .teacher import Teacher, weight_bytes
from .verdict import FailureError

BROKEN = "whose translation needs review or repeats its source"
LEAST_CHUNK, CHUNK_SECONDS = 32, 20  # a slow teacher takes fewer lines at a time
BRIEF_SECONDS = 5  # a shorter translation is timed again, since much of it may have been loading

Pairs = Iterator[tuple[str, str | None]]


def measure(run: Run, folder: Path, **options: Any) -> Measured:
    """Scores and times a model folder on the test pairs, with its own defaults."""
    run.progress.show(f"testing {folder}")
    sources, references = run.layout.lines("test")
    translator = run.translator(folder, **options)
    translations, seconds = _timed(translator, sources)
    if seconds < BRIEF_SECONDS:
        seconds = min(seconds, _timed(translator, sources)[1])
    beam, pace = translator.engine.beam, len(sources) / seconds
    del translator
    _free_the_gpu()
    return Measured(score(run, translations, references), weight_bytes(folder), beam, pace)


def foresee(run: Run, corpus: Survey, pace: float) -> tuple[Survey, float]:
    """Returns the text that the student will have, and the seconds for a teacher of so many lines a second."""
    text = corpus
    if path := run.settings.source_text:
        added = Survey.of([Path(path)])
        text = replace(text, pairs=text.pairs + added.pairs, tokens=text.tokens + added.tokens)
        text = replace(text, characters=text.characters | added.characters)
    return text, max(0, min(text.pairs / pace, _end(run) - run.clock.spent()))


def distil(run: Run, teacher: Teacher) -> Distilled:
    """Writes the student's training text."""
    assert run.record.teacher is not None
    held_out, added = HeldOut(run.layout), Counter({TRANSLATED: 0})
    with TemporaryFile("w+", encoding="utf-8", newline="\n", dir=run.layout.text) as usable:  # checking is slow
        usable.writelines(f"{line}\n" for line in _added_lines(run, held_out, added))
        _translate_what_is_left(run, teacher, run.record.teacher.pace, partial(_pairs, run, usable))
        _free_the_gpu()
        return _write_lesson(run, teacher, _pairs(run, usable), held_out, added)


def _write_lesson(run: Run, teacher: Teacher, pairs: Pairs, held_out: HeldOut, added: Counter[str]) -> Distilled:
    """`added` already counts the lines of the added text that the teacher was not given."""
    corpus = Counter({TRANSLATED: 0})
    translations = chain(read_lines(run.layout.teacher_translations), repeat(None))
    source_path, target_path = run.layout.files(DISTILLED)
    with (
        staging_file(source_path) as source_staged,
        staging_file(target_path) as target_staged,
        source_staged.open("w", encoding="utf-8") as sources,
        target_staged.open("w", encoding="utf-8") as targets,
    ):
        for (source, reference), made in zip(pairs, translations, strict=False):
            fate = NO_TIME if made is None else BROKEN if not made else HELD_OUT if made in held_out else TRANSLATED
            (corpus if reference else added)[fate] += 1
            if target := made if fate == TRANSLATED else reference:
                sources.write(f"{source}\n")
                targets.write(f"{target}\n")
        if not corpus[TRANSLATED] + added[TRANSLATED]:
            raise FailureError(f"no translation of --teacher {teacher.folder} can be used ({describe(corpus + added)})")
    return Distilled(dict(corpus), dict(added))


def is_broken(source: str, result: Translation) -> bool:
    """A copy may be a name, or words that the teacher does not know. Only a reference can tell, so that is kept."""
    return sentence_key(source) == sentence_key(result.text) or bool(result.reasons)


def _timed(translator: Translator, sources: list[str]) -> tuple[list[str], float]:
    began = time.perf_counter()
    return translator.translate(sources), time.perf_counter() - began


def _added_lines(run: Run, held_out: HeldOut, counts: Counter[str]) -> Iterator[str]:
    def fault_of(line: str) -> str | None:
        return OVER_LONG if len(line.encode()) > BYTES_PER_TOKEN * MAX_LENGTH else None

    if run.settings.source_text:
        yield from AddedText(run).usable_lines(held_out, fault_of, counts, read_lines(run.layout.files("train")[0]))


def _pairs(run: Run, added: IO[str]) -> Pairs:
    """Yields each source with its reference. The added text has none to fall back on, so it comes first."""
    added.seek(0)
    yield from ((line.removesuffix("\n"), None) for line in added)
    sources, references = run.layout.files("train")
    yield from zip(read_lines(sources), read_lines(references), strict=True)


def _translate_what_is_left(run: Run, teacher: Teacher, pace: float, pairs: Callable[[], Pairs]) -> None:
    """`pace` is the teacher's lines a second, with its own beam."""
    end, total = _end(run), sum(1 for _ in pairs())
    with run.layout.teacher_translations.open("ab+") as file:
        done = _keep_whole_lines(file)
        has_time = (total - done) / pace <= end - run.clock.spent()
        if not has_time and teacher.beam > 1:
            run.progress.say(
                f"the teacher translates with beam 1, since its beam of {teacher.beam} would take too long"
            )
        translator = run.translator(teacher.folder, **teacher.direction, beam=None if has_time else 1, checks=True)
        sources = (source for source, _ in islice(pairs(), done, None))
        size = min(max(LEAST_CHUNK, round(CHUNK_SECONDS * pace)), CHUNK_LINES)
        while (not done or run.clock.spent() < end) and (chunk := list(islice(sources, size))):
            run.progress.show(f"the teacher has translated {done:,} of {total:,} lines")
            results = zip(chunk, translator.review(chunk), strict=True)
            file.writelines(f"{'' if is_broken(line, one) else tidy(one.text)}\n".encode() for line, one in results)
            file.flush()
            done += len(chunk)
            run.save()


def _end(run: Run) -> float:
    """The teacher's share counts from the start of the run, so a restart gets no more time than was left."""
    return TEACHER_SHARE * (run.clock.limit or math.inf)


def _free_the_gpu() -> None:
    """The student trains in another process, which needs the memory that torch has kept of the teacher."""
    gc.collect()
    torch.cuda.empty_cache()


def _keep_whole_lines(file: IO[bytes]) -> int:
    """Cuts off the half line that a kill may have left, and counts the others."""
    file.seek(0)
    sizes = [len(line) for line in file if line.endswith(b"\n")]
    file.truncate(sum(sizes))
    return len(sizes)
