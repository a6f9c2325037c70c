"""What `gtrans train` prints about its plan and its outcome."""

import shlex

from ..store.folder import is_model_folder
from .flags import has_flag, update_frequency, value_of
from .monolingual import TRANSLATED, describe
from .plan import Plan
from .progress import in_minutes
from .record import Distilled, Measured, Retained
from .run import Run
from .trainer import optimizer_of
from .verdict import LEAST_PAIRS


def show_plan(run: Run, plan: Plan) -> None:
    settings, schedule, shape = run.settings, plan.schedule, plan.shape
    if shape is None:
        model = f"{settings.from_model}, with its own vocabulary and settings"
        if plan.tuning and plan.tuning.lora:
            model += f"; adapters of rank {plan.tuning.lora} are trained, and merged"
    elif has_flag(settings.flags, "--arch", "-a"):
        model = f"your --arch; {shape.vocab_size:,} subwords"
    else:
        layers = f"{shape.layers} + {shape.depths[1]} {'plain ' if shape.plain_layers else ''}layers"
        layers += f" of {shape.width}/{shape.ffn_width}"
        layers += ", with an SSRU decoder" if shape.ssru_decoder else ""
        layers += f", with source fusion ({shape.source_fusion})" if shape.source_fusion != "none" else ""
        layers += ", with counted embeddings" if shape.counted_embeddings else ""
        model = f"GTrans v2, {layers}; {shape.vocab_size:,} subwords"
    optimizer = value_of(settings.flags, "--optimizer") or optimizer_of(run, plan)
    second_pass = " with R-Drop" if schedule.rdrop_alpha else " with SimCut" if schedule.simcut_alpha else ""
    methods = "".join(
        f", {name}" if value is True else f", {name} {value:g}" for name, value in schedule.methods.items()
    )
    overridden = "; your own flags apply too" if settings.flags else ""
    open_end = f"until the validation {'BLEU stops rising' if settings.teacher else 'loss stops falling'}"
    end = f"{in_minutes(settings.minutes)} in all" if settings.minutes else open_end
    batches = f"batches of {schedule.max_tokens:,} tokens"
    if (count := run.device.ranks * update_frequency(settings.flags)) > 1:
        batches += f" ({count * schedule.max_tokens:,} in an update)"
    run.progress.say(
        f"model: {model}\n"
        f"training: {optimizer} at {schedule.lr:g}, {batches}, "
        f"dropout {schedule.dropout:g}{second_pass}, weight decay {schedule.weight_decay:g}{methods}{overridden}\n"
        f"time: {end}, on {run.device}"
    )
    if speed := plan.speed:
        ways = [f"in {schedule.batch_parts} parts"] if schedule.batch_parts > 1 else []
        if schedule.compile:
            ways.append("compiled" if speed.is_compiled else "before compiling")
        count_is = "expect about" if settings.minutes else "your flags end it after about"
        expected = f"; {count_is} {speed.updates:,} updates" if speed.updates else ""
        run.progress.say(", ".join([f"speed: {1 / speed.update_seconds:.3g} updates a second", *ways]) + expected)


def show_start(run: Run) -> None:
    say, record = run.progress.say, run.record
    if scores := record.test_before:
        pairs = len(run.layout.lines("test")[0]) - len(record.leaks.test_lines if record.leaks else ())
        say(f"before: test BLEU {scores.bleu:.2f}, chrF {scores.chrf:.2f}, on {pairs:,} pairs{_doubt(run)}")
    if (scores := record.old_domain_before) and (retained := record.retained):
        say(f"before: {_old_domain(retained, f'BLEU {scores.bleu:.2f}, chrF {scores.chrf:.2f}')}")


def _show_old_domain(run: Run) -> None:
    retained, before, after = run.record.retained, run.record.old_domain_before, run.record.old_domain
    if not (retained and before and after):
        run.progress.say("the old domain was not measured, and may have got worse; --retain CORPUS tests and keeps it")
        return
    scores = (
        f"BLEU {after.bleu:.2f}, from {before.bleu:.2f} before; chrF {after.chrf:.2f}, from {before.chrf:.2f} before"
    )
    run.progress.say(_old_domain(retained, scores))


def _old_domain(retained: Retained, scores: str) -> str:
    pairs = f"{retained.test_pairs:,} pairs of --retain"
    if retained.test_pairs < LEAST_PAIRS:
        return f"the old domain has no score, since only {pairs} could be held out; a larger corpus gives one"
    doubt = "; the starting model may have been trained on them, so the scores may be too high"
    return f"old domain {scores}, on {pairs}{doubt if retained.may_be_seen else ''}"


def show_results(run: Run) -> None:
    say, chosen, tested, leaks = run.progress.say, run.record.chosen, run.record.tested, run.record.leaks
    assert chosen is not None and tested is not None and leaks is not None
    for source, reference, translation in tested.samples:
        say(f"source:      {source}\ntranslation: {translation}\nreference:   {reference}\n")
    # A validation set leaks by the same routes as the test set does, and its score was not corrected.
    validation = f"{chosen.pairs:,} validation pairs"
    validation = f"best on {validation}" if leaks.test_lines else f"{chosen.bleu:.2f} BLEU on {validation}"
    say(f"chose {chosen.best}: {validation}, of {len(chosen.tried)} tried")
    if leaks.test_lines:
        say(f"{len(leaks.test_lines):,} test pairs share a sentence with training, and are not scored")
    if not leaks.is_certain:
        _explain_doubt(run)
    if scores := tested.scores:
        before = run.record.test_before
        for name, now, then in (
            ("BLEU", scores.bleu, before and before.bleu),
            ("chrF", scores.chrf, before and before.chrf),
        ):
            change = f", from {then:.2f} before" if before else ""
            say(f"test {name} {now:.2f}{change}{_doubt(run)} ({scores.signatures[name]})")
        if before and (scores.bleu < before.bleu or scores.chrf < before.chrf):
            say(
                f"a test score fell, though the {chosen.pairs:,} validation pairs did not show that: they are too few "
                "to tell, or unlike the test pairs. Compare both models on more text before you replace the old one"
            )
    else:
        say("there is no true test score; gtrans evaluate gives one on other pairs")
    if run.is_compared:
        _show_old_domain(run)
    if run.record.teacher and run.record.student:
        _compare(run, run.record.teacher, run.record.student)
    say(f"the model is {run.layout.model}")


def _explain_doubt(run: Run) -> None:
    earlier = "teacher" if run.settings.teacher else "starting model"
    run.progress.say(
        f"some of the text that the {earlier} has learned from is unknown, so the test pairs may be among it; "
        f"text that is newer than the {earlier} gives a sure score"
    )


def show_teacher(run: Run, teacher: Measured) -> None:
    _show_measured(run, "teacher", teacher)
    if _doubt(run):
        _explain_doubt(run)


def show_distilled(run: Run, distilled: Distilled) -> None:
    say = run.progress.say
    say(f"the teacher's lines of the corpus: {describe(distilled.corpus)}")
    if kept := sum(distilled.corpus.values()) - distilled.corpus[TRANSLATED]:
        say(f"the {kept:,} pairs that were not translated keep their references")
    if run.settings.source_text:
        say(f"its lines of --source-text: {describe(distilled.source_text)}")


def _show_measured(run: Run, name: str, one: Measured) -> None:
    run.progress.say(
        f"{name}: test BLEU {one.scores.bleu:.2f}, chrF {one.scores.chrf:.2f}{_doubt(run)}; "
        f"{one.weight_bytes / 1e6:,.1f} MB; {one.pace:,.1f} lines a second with beam {one.beam}"
    )


def _compare(run: Run, teacher: Measured, student: Measured) -> None:
    _show_measured(run, "teacher", teacher)
    _show_measured(run, "student", student)
    if distilled := run.record.distilled:
        taught = distilled.corpus[TRANSLATED] + distilled.source_text[TRANSLATED]
        if (share := taught / (sum(distilled.corpus.values()) + distilled.source_text[TRANSLATED])) < 0.5:
            run.progress.say(
                f"only {share:.0%} of its pairs came from the teacher, so it learned mostly from references"
            )
    export = ["gtrans", "export", run.layout.model, "--format", "onnx", "--fast", "--output", run.layout.root / "fast"]
    run.progress.say(
        f"the student is {student.pace / teacher.pace:.1f} times as fast as its teacher, at "
        f"{student.weight_bytes / teacher.weight_bytes:.0%} of its size, with "
        f"{student.scores.bleu - teacher.scores.bleu:+.2f} BLEU\n"
        f"for its fastest form, run: {shlex.join(map(str, export))}"
    )


def failure(run: Run, cause: str) -> str:
    layout = run.layout
    if is_model_folder(layout.model):
        outcome = f"{layout.model} is still the earlier model."
    else:
        outcome = "No model is delivered."
    if layout.has_checkpoints():
        outcome += f" The same --output takes other settings, which then replace the files in {layout.checkpoints}."
    return f"the training failed: {cause}. {outcome}"


def _doubt(run: Run) -> str:
    return "" if run.record.leaks and run.record.leaks.is_certain else "; may be too high"
