"""The step that chooses the weights to deliver, and their length penalty, on the validation set."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..analysis.scores import evaluate
from ..store.checkpoint import read_checkpoint
from ..store.settings import Decoding
from .delivery import baseline_translations, score, test_candidate, translate_as_delivered
from .layout import VALID_SAMPLE
from .plan import Plan
from .planning import seconds_for_test
from .record import Choice, Chosen, Prepared, Scores
from .run import Run
from .verdict import CHANCE_OF_GAIN, LEAST_PAIRS, judge, judge_with_test, require_real_gain

PENALTIES = (0.6, 1.0, 1.5, 2.0, 3.0)
GREEDY_LOSS = 1.0  # BLEU; a student keeps its beam of 1 unless that surely loses more
SHARE_OF_GAIN = 0.3  # the starting weights keep their share unless it surely costs more of a fine-tuning's gain


def choose_and_judge(run: Run, plan: Plan, prepared: Prepared) -> Chosen:
    """Returns the best candidate, or raises `FailureError` if even that is not worth delivering."""
    sources, references = run.layout.lines(VALID_SAMPLE)
    results: dict[Choice, tuple[list[str], Scores]] = {}

    cost = 0.0  # of the last candidate

    def bleu(choice: Choice) -> float:
        nonlocal cost
        run.progress.show(f"trying {choice}")
        began = time.monotonic()
        translations = translate_as_delivered(run, choice, sources)
        cost = time.monotonic() - began
        results[choice] = translations, (scored := score(run, translations, references))
        return scored.bleu

    test_tokens = run.test_tokens(prepared.test_tokens)
    test_seconds = seconds_for_test(plan.speed, test_tokens, run.clock.import_seconds) if plan.speed else 0

    def seconds_left() -> float:
        return run.clock.left() - test_seconds

    beam = 1 if run.settings.teacher else None
    share, before = plan.tuning.start_share if plan.tuning else 0.0, run.record.valid_before
    may_drop_share = bool(share) and "start_share" not in run.settings.plan
    weights = [replace(one, beam=beam, start_share=share) for one in candidates(run.layout.checkpoints)]
    best, scores = choose(weights, bleu, lambda: seconds_left() - (cost if may_drop_share else 0))
    if may_drop_share and before and (seconds_left() > cost or scores[best] <= before.bleu):
        whole = replace(best, start_share=0.0)
        scores[whole] = bleu(whole)
        is_costly = scores[whole] - scores[best] > SHARE_OF_GAIN * (scores[whole] - before.bleu)
        is_sure = is_clear_loss(results[best][0], results[whole][0], references, run.settings.target_lang)
        if scores[best] <= before.bleu or (is_costly and is_sure):
            best = max(best, whole, key=scores.__getitem__)
    if beam and seconds_left() > 0:
        wide, wide_scores = choose([replace(best, beam=Decoding.beam)], bleu, seconds_left)
        scores |= wide_scores
        if is_clear_loss(results[best][0], results[wide][0], references, run.settings.target_lang):
            best = wide
    judge(run, *results[best])
    if run.start:  # the test set has no say in which weights are chosen, only in whether they are delivered
        after = [results[best][0], test_candidate(run, best)]
        if not run.is_compared and len(sources) < LEAST_PAIRS:
            judge_with_test(run, after)
        for earlier in baseline_translations(run):
            require_real_gain(run, earlier, after, best)
    return Chosen(best, scores[best], len(sources), {str(one): value for one, value in scores.items()})


def is_clear_loss(greedy: list[str], searched: list[str], references: list[str], language: str) -> bool:
    """Tells whether the greedy translations lose more than `GREEDY_LOSS`, and beyond chance by paired bootstrap."""
    narrow, wide = evaluate({"greedy": greedy, "searched": searched}, references, language=language)["systems"]
    return bool(wide["BLEU"] - narrow["BLEU"] > GREEDY_LOSS and wide["BLEU p"] <= CHANCE_OF_GAIN)


def candidates(save_dir: Path) -> list[Choice]:
    """Lists the last weights and those with the best validation loss, each also averaged, the likeliest first."""
    by_update: dict[int, list[Choice]] = {}
    for name in ("checkpoint_last.pt", "checkpoint_best.pt"):
        if (save_dir / name).is_file():
            state = read_checkpoint(save_dir / name)
            forms = [Choice(name, ema=False), Choice(name, ema=True)][: 1 + ("ema" in state["extra_state"])]
            by_update.setdefault(state["optimizer_history"][-1]["num_updates"], forms)
    return [choice for forms in by_update.values() for choice in forms]


def choose(
    weights: Sequence[Choice], bleu: Callable[[Choice], float], seconds_left: Callable[[], float]
) -> tuple[Choice, dict[Choice, float]]:
    """Returns the best and every score. It tries the weights, then walks along `PENALTIES` while BLEU rises.

    The first is always scored, and another only if there is time for it.
    """
    scores: dict[Choice, float] = {}
    cost = 0.0

    def is_new_best(choice: Choice) -> bool:
        nonlocal cost
        if scores and seconds_left() < cost:
            return False
        start, record = time.monotonic(), max(scores.values(), default=-1)
        scores[choice] = bleu(choice)
        cost = time.monotonic() - start
        return scores[choice] > record

    for choice in weights:
        is_new_best(choice)
    best = max(scores, key=scores.__getitem__)
    if best.beam == 1:  # it ends at its first translation, whatever the penalty
        return best, scores
    place = PENALTIES.index(best.lenpen)
    for direction in (PENALTIES[place + 1 :], PENALTIES[:place][::-1]):
        for penalty in direction:
            if not is_new_best(replace(best, lenpen=penalty)):
                break
        if max(scores.values()) > scores[best]:
            break
    return max(scores, key=scores.__getitem__), scores
