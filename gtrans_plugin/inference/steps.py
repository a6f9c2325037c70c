"""Work that pauses whenever it needs the model, so that many lines can share its batches."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from .batches import batches_by_length
from .results import Hypothesis

Result = TypeVar("Result")
Found = Iterable[Hypothesis]  # a sentence's hypotheses, best first

# It yields the sentences that it wants translated, and is sent the hypotheses of each.
Steps = Generator[list[str], list[Found], Result]
Search = Callable[[Sequence[str]], Iterator[dict[int, Found]]]  # each batch's results, by their sentences' places


def together(jobs: Sequence[Steps[Result]]) -> Steps[list[Result]]:
    """Runs several jobs as one, which asks for all their sentences at once."""
    if len(jobs) == 1:
        return [(yield from jobs[0])]
    results: dict[int, Result] = {}
    asked = {place: wanted for place, job in enumerate(jobs) if (wanted := _advance(job, None, place, results))}
    while asked:
        found = iter((yield [sentence for wanted in asked.values() for sentence in wanted]))
        answers = {place: list(islice(found, len(wanted))) for place, wanted in asked.items()}
        asked = {place: more for place, own in answers.items() if (more := _advance(jobs[place], own, place, results))}
    return [results[place] for place in range(len(jobs))]


def run_jobs(
    jobs: Sequence[Steps[Result]], search: Search, progress: Callable[[int], object], merges_repeats: bool
) -> list[Result]:
    """Runs the jobs to their ends. `progress` is told how many each batch has finished, which may be none."""
    results: dict[int, Result] = {}
    asked = {place: wanted for place, job in enumerate(jobs) if (wanted := _advance(job, None, place, results))}
    progress(len(results))
    while asked:
        askers: defaultdict[tuple[str, object], list[tuple[int, int]]] = defaultdict(list)
        for place, wanted in asked.items():
            for order, sentence in enumerate(wanted):
                askers[sentence, merges_repeats or (place, order)].append((place, order))
        waiting, sizes, asked = list(askers.values()), {place: len(one) for place, one in asked.items()}, {}
        answers: defaultdict[int, dict[int, Found]] = defaultdict(dict)
        for batch in search([sentence for sentence, _ in askers]):
            finished = len(results)
            for place, order, found in ((*asker, found) for at, found in batch.items() for asker in waiting[at]):
                answers[place][order] = found
                if len(answers[place]) == sizes[place]:
                    own = [found for _, found in sorted(answers.pop(place).items())]
                    if more := _advance(jobs[place], own, place, results):
                        asked[place] = more
            progress(len(results) - finished)
    return [results[place] for place in range(len(jobs))]


def batch_by_batch(search: Search, most_characters: int, most_sentences: int) -> Search:
    """A search that works only while it is being read. Given all its batches at once, an engine may run ahead."""

    def lazy_search(sentences: Sequence[str]) -> Iterator[dict[int, Found]]:
        for places in batches_by_length(list(map(len, sentences)), most_characters, most_sentences):
            found = search([sentences[place] for place in places])
            yield {places[at]: hypotheses for batch in found for at, hypotheses in batch.items()}

    return lazy_search


def _advance(job: Steps[Result], answers: list[Found] | None, place: int, results: dict[int, Result]) -> list[str]:
    """What the job asks for next. Once it has finished, that is nothing, and its result is in `results`."""
    try:
        return next(job) if answers is None else job.send(answers)
    except StopIteration as end:
        results[place] = end.value
        return []
