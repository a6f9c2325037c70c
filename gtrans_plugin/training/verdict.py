"""Decides whether a training has failed, and finds the likely cause.

A model is delivered only if it beats chance, and the model that it started from, on the validation pairs. Chance is
what a model scores that ignores its source, however fluent it is, so the rule is the same for any language and domain.
A fine-tuning's gain must also pass a paired test over all its held-out pairs.
"""

import math
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sacrebleu.metrics import CHRF

from ..analysis.scores import evaluate
from ..errors import InputError
from ..store.vocabulary import load_dictionary
from ..text.lines import read_lines
from ..text.words import TOKEN
from .flags import has_flag
from .launch import CrashError, Training
from .layout import VALID_SAMPLE
from .record import Choice, Scores
from .run import Run

# Chance matches half. A model that recites 50 captions scored 0.61, and one of 1 BLEU from 4,000 Sorbian pairs 0.74.
LEAST_MATCHED = 2 / 3
LEAST_PAIRS = 10  # with fewer, chance would often reach that share
MOST_PAIRS, RIVALS = 400, 4  # enough to measure the share within 0.02
CHANCE_OF_GAIN = 0.05  # a gain with a higher p-value is not taken for real

DIVERGED_LOSS = 2  # times the loss of a uniform guess
SETTLED_UPDATES = 100  # some models start with a higher loss than that, and have left it by now
NOT_FINITE = re.compile(r"FloatingPointError|Nan/Inf|loss scale|diverge", re.IGNORECASE)
FEW_PAIRS, MANY_EPOCHS, MANY_UPDATES = 1000, 20, 2000


class FailureError(InputError):
    """The training gave no model that is worth delivering. The message has the cause, and what to try."""


def require_enough_to_judge(run: Run) -> None:
    """Fails before the training, if nothing could show afterwards that the model has learned."""
    pairs = _count(run, "valid") + (_count(run, "test") if run.start else 0)
    if pairs >= LEAST_PAIRS or run.layout.has_checkpoints():
        return
    if run.start:
        raise FailureError(
            f"{pairs} held-out pairs are too few to tell whether a fine-tuning helps; give a larger corpus, or "
            f"{LEAST_PAIRS} or more pairs as --valid and --test"
        )
    if run.settings.valid:
        raise FailureError(
            f"{pairs} validation pairs are too few to tell whether a model learns; give {LEAST_PAIRS} or more"
        )
    raise FailureError(_too_little_data(_count(run, "train")))


def stop_if_diverged(run: Run, training: Training, valid: dict[str, float]) -> None:
    """Ends a training at a validation, so that its remaining hours are not spent in vain.

    The training loss must be lost too, since a model that only overfits may have a good earlier checkpoint.
    """
    limit = _diverged_loss(run)
    is_lost = _loss(valid) > limit and valid["num_updates"] >= SETTLED_UPDATES
    if _loss(valid) == math.inf or (
        is_lost and any(_loss(step) > limit for step in training.records("train_inner")[-1:])
    ):
        raise FailureError(_diverged(run, training))


def explain_crash(run: Run, training: Training, crash: CrashError) -> None:
    """fairseq ends a training whose gradients are no longer finite. Any other crash is no failure of the training."""
    if NOT_FINITE.search(str(crash).rpartition(" (see ")[0]):
        raise FailureError(_diverged(run, training)) from None


def judge(run: Run, translations: Sequence[str], scores: Scores) -> None:
    """Raises `FailureError` unless these translations of the validation pairs are worth their model's delivery."""
    training = Training(run.layout.data, run.layout.checkpoints, [])
    before = run.record.valid_before
    if before and (scores.bleu, scores.chrf) < (before.bleu, before.chrf):
        raise FailureError(
            f"fine-tuning lowered the validation BLEU from {before.bleu:.2f} to {scores.bleu:.2f}, and chrF went from "
            f"{before.chrf:.2f} to {scores.chrf:.2f}: {_why_worse(run, training)}"
        )
    sources, references = run.layout.lines(VALID_SAMPLE)
    _require_above_chance(run, sources, translations, references)


def judge_with_test(run: Run, translations: Sequence[Sequence[str]]) -> None:
    """Compares with chance on the validation and test pairs together, where the former alone are too few."""
    sources, references = _held_out(run)
    _require_above_chance(run, sources, _pooled(run, *translations), references)


def _require_above_chance(
    run: Run, sources: Sequence[str], translations: Sequence[str], references: Sequence[str]
) -> None:
    if len(sources) >= LEAST_PAIRS and (share := matched_share(sources, translations, references)) < LEAST_MATCHED:
        training = Training(run.layout.data, run.layout.checkpoints, [])
        raise FailureError(
            f"{_why_nothing_learned(run, training)}. Its translations were nearer to their own reference than to "
            f"another's in {share:.0%} of cases; chance gives 50%, and a model must reach {LEAST_MATCHED:.0%}"
        )


def require_real_gain(run: Run, before: Sequence[Sequence[str]], after: Sequence[Sequence[str]], best: Choice) -> None:
    """Raises `FailureError` unless BLEU or chrF rises beyond chance, by paired bootstrap, and neither falls.

    `before` and `after` each have the translations of the validation pairs, and then those of the test pairs. Only
    as many count as `before` has.
    """

    def compared(parts: Iterable[Sequence[str]]) -> list[str]:
        return _pooled(run, *(part[: len(own)] for part, own in zip(parts, before, strict=True)))

    references = compared(run.layout.lines(split)[1] for split in (VALID_SAMPLE, "test"))
    systems = {"before": compared(before), "after": compared(after)}
    old, new = evaluate(systems, references, language=run.settings.target_lang)["systems"]
    metrics = ("BLEU", "chrF")
    chance = min((new[f"{name} p"] for name in metrics if new[name] > old[name]), default=1)
    has_fallen = any(new[name] < old[name] for name in metrics)
    if not has_fallen and chance <= CHANCE_OF_GAIN:
        return
    if run.is_compared:
        finding = " and ".join(f"{name} went from {old[name]:.2f} to {new[name]:.2f}" for name in metrics)
        finding += "" if has_fallen else f", which may be chance (p = {chance:.2f})"
    else:  # the scores of a model that never learned the direction would only mislead
        finding = f"it was not surely better than a model that has never learned {' to '.join(run.layout.languages)}"
    training = Training(run.layout.data, run.layout.checkpoints, [])
    is_worse = (has_fallen and run.is_compared) or _has_diverged(run, training.records("train_inner"))
    raise FailureError(
        f"fine-tuning brought no real gain. On {len(references):,} validation and test pairs together, {finding}: "
        f"{_why_worse(run, training) if is_worse else _why_unsure(run)}. {_how_to_keep(run, best)}"
    )


def _held_out(run: Run) -> list[list[str]]:
    """Returns the sources and the references of the validation and test pairs together."""
    sides = zip(run.layout.lines(VALID_SAMPLE), run.layout.lines("test"), strict=True)
    return [_pooled(run, valid, test) for valid, test in sides]


def _pooled(run: Run, valid: Sequence[str], test: Sequence[str]) -> list[str]:
    leaked = set(run.record.leaks.test_lines if run.record.leaks else ())
    return [*valid, *(line for number, line in enumerate(test) if number not in leaked)]


def _why_unsure(run: Run) -> str:
    longer = f"raise {limits}, or train on more pairs" if (limits := _limits(run)) else "train on more pairs"
    if run.is_compared:
        return f"give more pairs as --valid and --test, which can show a small gain; for a larger gain, {longer}"
    return f"a new language needs more training, so {longer}"


def _how_to_keep(run: Run, best: Choice) -> str:
    layout = run.layout
    command = ["gtrans", "export", layout.data, "--path", layout.checkpoints / best.checkpoint, *["--ema"] * best.ema]
    command += ["--output", f"{layout.root.resolve()}-kept"]
    return f"`{shlex.join(map(str, command))}` keeps the tuned weights all the same"


def matched_share(sources: Sequence[str], translations: Sequence[str], references: Sequence[str]) -> float:
    """Returns how often a translation has a higher chrF against its reference than against another of like length.

    Words that are copied from the source do not count, since names and numbers are carried over without the model.
    A translation that tells nothing, such as a line of code that is copied whole, is left out while others tell.
    """
    chrf, order = CHRF(), sorted(range(len(references)), key=lambda line: len(references[line]))
    wins = losses = 0
    for place in range(0, len(order), math.ceil(len(order) / MOST_PAIRS)):
        line = order[place]
        copied = set(TOKEN.findall(sources[line].casefold()))
        written = " ".join(word for word in TOKEN.findall(translations[line].casefold()) if word not in copied)
        first = max(0, min(place - RIVALS // 2, len(order) - RIVALS - 1))
        scores = {
            other: chrf.sentence_score(written, [references[other].casefold()]).score
            for other in order[first : first + RIVALS + 1]
        }
        own = scores.pop(line)
        wins += sum(own > rival for rival in scores.values())
        losses += sum(own < rival for rival in scores.values())
    # Where too few comparisons tell anything, the missing ones count as chance.
    told = max(wins + losses, LEAST_PAIRS * RIVALS)
    return 0.5 + (wins - losses) / told / 2


def _why_nothing_learned(run: Run, training: Training) -> str:
    steps, pairs = training.records("train_inner"), _count(run, "train")
    if _has_diverged(run, steps):
        return _diverged(run, training)
    last = (training.records("valid") or steps or [{}])[-1]
    updates, epochs = last.get("num_updates", 0), last.get("epoch", 0)
    causes = []
    if (limits := _limits(run)) and epochs < MANY_EPOCHS and updates < MANY_UPDATES:
        causes.append(f"too little time. It made {updates:,.0f} updates; raise {limits}, or give no limit")
    if pairs < FEW_PAIRS:
        causes.append(_too_little_data(pairs))
    if causes:
        return ". It also had ".join(causes)
    return (
        f"{updates:,.0f} updates on {pairs:,} pairs taught it nothing that holds for other sentences. Run gtrans check "
        "on the corpus, since its sides may not match; else give more pairs, or fine-tune a model with --from"
    )


def _why_worse(run: Run, training: Training) -> str:
    steps = training.records("train_inner")
    if _has_diverged(run, steps):
        return _diverged(run, training)
    longer = f" a higher {limits}," if (limits := _limits(run)) else ""
    return (
        f"keep the model that it started from, or try a lower learning rate ({_lower_rate(steps)}),{longer} or "
        "more pairs like those of the validation set"
    )


def _limits(run: Run) -> str:
    """Names the flags with which the user has limited the training."""
    given = [
        name for name in ("--max-update", "--max-epoch", "--stop-time-hours") if has_flag(run.settings.flags, name)
    ]
    return " and ".join(["--minutes", *given] if run.settings.minutes else given)


def _too_little_data(pairs: int) -> str:
    return (
        f"too little data. A useful model needs some thousands of pairs, and {pairs:,} are left for training; add "
        "more, or fine-tune a model with --from"
    )


def _diverged(run: Run, training: Training) -> str:
    steps = training.records("train_inner")
    peak = max(map(_loss, steps), default=math.inf)
    has_risen = _diverged_loss(run) < peak < math.inf
    sign = f"its loss rose to {peak:,.0f} bits a token" if has_risen else "its numbers were no longer finite"
    return f"it diverged, and {sign}. Try a lower learning rate ({_lower_rate(steps)})"


def _lower_rate(steps: Sequence[dict[str, float]]) -> str:
    highest = max((step.get("lr", 0) for step in steps), default=0)
    return f"-- --lr {min(highest / 4, 2e-3):.1g}" if highest else "with --lr, after --"


def _has_diverged(run: Run, steps: Sequence[dict[str, float]]) -> bool:
    """Tells whether the loss was ever far above a uniform guess's, other than on its way down from the start."""
    losses, limit = list(map(_loss, steps)), _diverged_loss(run)
    return any(later > max(limit, earlier) for earlier, later in pairwise(losses))


def _diverged_loss(run: Run) -> float:
    return DIVERGED_LOSS * math.log2(len(load_dictionary(run.layout.data, run.settings.target_lang)))


def _loss(record: dict[str, float]) -> float:
    """Returns the bits for each token, with infinity for any value that is not finite."""
    loss = record.get("nll_loss", record.get("loss", 0))
    return loss if math.isfinite(loss) else math.inf


def _count(run: Run, split: str) -> int:
    return sum(1 for _ in read_lines(run.layout.files(split)[0]))
