"""`gtrans train --teacher`: the teacher's step with a stand-in, and one whole run with a real ONNX teacher."""

import json
import time
from dataclasses import fields, replace
from types import SimpleNamespace

import pytest
import sacrebleu
import yaml
from support.commands import refused, run

from gtrans_plugin import InputError, Translator
from gtrans_plugin.corpus.seen import Seen
from gtrans_plugin.corpus.split import write_splits
from gtrans_plugin.device import Device
from gtrans_plugin.files import inside_run
from gtrans_plugin.inference.results import Translation
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training import distillation, planning, report, sizes
from gtrans_plugin.training.choice import is_clear_loss
from gtrans_plugin.training.layout import Layout
from gtrans_plugin.training.progress import Clock, Progress
from gtrans_plugin.training.record import Distilled, Leaks, Measured, Record, Request, read_record
from gtrans_plugin.training.run import Run
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.teacher import Teacher

TEST_PAIR = ("Der letzte Zug fährt um acht Uhr ab.", "The last train leaves at eight o'clock.")
ODD = {
    "Satz 1": Translation("one one one", 0, reasons=["the translation repeats itself"]),
    "Satz 2": Translation(f"Well. {TEST_PAIR[1].upper()}", 0),
    "Satz 0": Translation("Satz 0", 0),
    "Das bleibt so wie es ist": Translation("Das bleibt so, wie es ist.", 0),
}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows), "utf-8")
    return path


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """A run of 100 pairs that is ready for its teacher, who takes a second for each line and notes what it is asked."""
    layout, notes = Layout(tmp_path / "run", ("de", "en")), SimpleNamespace(lines=[], beams=[], stop_at=None)
    splits = {"train": [(f"Satz {n}", f"reference {n}") for n in range(100)], "valid": [("Ja", "Yes")]}
    for split, pairs in (splits | {"test": [TEST_PAIR]}).items():
        for path, side in zip(layout.files(split), zip(*pairs, strict=True), strict=True):
            write(path, side)

    def translator(context, _folder, beam, checks):
        def review(lines):
            if len(notes.lines) == notes.stop_at:
                raise KeyboardInterrupt
            notes.lines += lines
            context.clock.count_as_spent(len(lines))
            return [ODD.get(line, Translation(f"taught {line}", 0)) for line in lines]

        notes.beams.append(beam)
        return SimpleNamespace(review=review)

    def teach(minutes=None, added=None):
        path = added and str(write(tmp_path / "added.de", added))
        clock, record = Clock(minutes, time.monotonic()), Record(Request(*[None] * len(fields(Request))))
        record.teacher = Measured(None, 0, beam=5, pace=1)
        settings = Settings(["c"], "de", "en", source_text=path, trust_corpus=True)  # its text shows no language
        context = Run(settings, layout, record, Device(False), None, clock, Progress(clock))
        with inside_run(layout.root):
            counts = distillation.distil(context, SimpleNamespace(folder="teacher", direction={}, beam=5))
        return counts, list(zip(*layout.lines("distilled"), strict=True))

    monkeypatch.setattr(Run, "translator", translator)
    return teach, notes, layout


def test_broken_and_held_out_text_never_reaches_the_student(lesson):
    teach, notes, _ = lesson
    leaks = [TEST_PAIR[0].upper(), f"Hallo. {TEST_PAIR[0]}", f"Neue Zeiten {TEST_PAIR[0]}"]
    counts, pairs = teach(added=["Neu", "", "Neu", "Satz 7", *leaks, "Das bleibt so wie es ist", "lang " * 500])
    expected = [(f"Satz {n}", f"reference {n}" if n < 3 else f"taught Satz {n}") for n in range(100)]
    assert pairs == [("Neu", "taught Neu"), *expected] and notes.beams == [None]
    assert counts.corpus == {"translated": 97, distillation.BROKEN: 2, "in the validation or test set": 1}
    assert counts.source_text == {
        **{"translated": 1, "repeated": 2, "in the validation or test set": 3},
        **{distillation.BROKEN: 1, "over-long": 1},
    }


def test_a_stopped_teacher_goes_on_after_its_last_whole_line(lesson):
    teach, notes, layout = lesson
    notes.stop_at = 64
    with pytest.raises(KeyboardInterrupt):
        teach()
    with layout.teacher_translations.open("ab") as file:
        file.write("taught ä".encode()[:-1])
    notes.stop_at = None
    assert teach()[1][3:] == [(f"Satz {n}", f"taught Satz {n}") for n in range(3, 100)]
    assert notes.lines == [f"Satz {n}" for n in range(100)]


def test_a_teacher_short_of_time_is_greedy_and_leaves_the_rest_their_references(lesson):
    teach, notes, _ = lesson
    counts, pairs = teach(minutes=50 / planning.TEACHER_SHARE / 60)
    assert notes.beams == [1] and counts.corpus["left for lack of time"] == 36
    assert [target for _, target in pairs[63:65]] == ["taught Satz 63", "reference 64"] and len(pairs) == 100


@pytest.mark.parametrize(("translated", "is_told"), [(10, True), (40, False)])
def test_the_report_tells_how_little_a_teacher_taught(tmp_path, capsys, translated, is_told):
    def measured(bleu, size, pace):
        return Measured(SimpleNamespace(bleu=bleu, chrf=50), size, beam=5, pace=pace)

    distilled = Distilled(
        {"translated": translated, "over-long": 100 - translated}, {"translated": 20, "repeated": 500}
    )
    record = SimpleNamespace(distilled=distilled, leaks=Leaks([], is_certain=False))
    settings, clock = Settings(["c"], "de", "en", teacher="model", source_text="more.de"), Clock(None, 0)
    context = Run(settings, Layout(tmp_path, ("de", "en")), record, Device(False), None, clock, Progress(clock))
    report.show_teacher(context, teacher := measured(30, 8e6, 10))
    report.show_distilled(context, distilled)
    report._compare(context, teacher, measured(28.5, 2e6, 25))
    printed = capsys.readouterr().out
    assert "teacher: test BLEU 30.00, chrF 50.00; may be too high; 8.0 MB" in printed
    assert "text that the teacher has learned from is unknown" in printed
    assert f"the {100 - translated} pairs that were not translated keep their references" in printed
    assert "its lines of --source-text: 20 translated, 500 repeated" in printed
    assert "2.5 times as fast as its teacher, at 25% of its size, with -1.50 BLEU" in printed
    assert ("only 25% of its pairs came from the teacher" in printed) == is_told == ("mostly from ref" in printed)


def test_a_student_is_tested_on_the_pairs_that_were_held_out_of_its_teacher(tmp_path):
    corpus = [str(write(tmp_path / "a.tsv", [f"Room {n} is free.\tLa chambre {n} est libre." for n in range(500)]))]
    own, taught = Layout(tmp_path / "own", ("en", "fr")), Layout(tmp_path / "taught", ("en", "fr"))
    write_splits(corpus, own.languages, own.text)
    seen = Seen().with_sentences(own.lines("train")[0])
    write_splits(corpus, own.languages, taught.text, seen=seen, is_seen_by_teacher=True)
    assert [taught.lines(split) for split in ("valid", "test")] == [own.lines(split) for split in ("valid", "test")]
    with pytest.raises(InputError, match="0 clean pairs that the teacher has not seen"):
        seen = seen.with_sentences(own.lines("valid")[1] + own.lines("test")[1])
        write_splits(corpus, own.languages, taught.text, seen=seen, is_seen_by_teacher=True)


def test_only_a_large_and_sure_loss_takes_beam_one_away():
    right = [f"this is the sentence number {n} of all" for n in range(200)]

    def with_wrong(count, total):
        return is_clear_loss([*["no"] * count, *right[count:total]], right[:total], right[:total], "en")

    assert with_wrong(20, 200) and not with_wrong(1, 200) and not with_wrong(1, 20)


def test_a_student_grows_only_to_half_of_its_teacher(monkeypatch):
    monkeypatch.setattr(sizes, "weight_bytes", lambda _: 300e6)
    shapes = [size.shape for size in sizes.student_sizes("any")]
    assert [(shape.width, shape.depths) for shape in shapes] == [(128, (4, 1)), (256, (6, 2)), (512, (6, 2))]


def test_a_teacher_must_fit_the_run(released, tmp_path):
    teacher = released / "onnx"
    assert Teacher(teacher, ("deu_Latn", "en-GB")).direction == {"source_lang": "de", "target_lang": "en"}
    assert sizes.student_sizes(teacher) == [sizes.Size(sizes.TINY_STUDENT)]
    with pytest.raises(InputError, match="translates de to en, not en to de"):
        Teacher(teacher, ("en", "de"))
    with pytest.raises(InputError, match="is not a model folder"):
        Teacher(tmp_path, ("de", "en"))
    settings = Settings(["c"], "de", "en", teacher="model")
    for changes in ({"monolingual": "a"}, {"from_model": "a"}, {"teacher": None, "source_text": "a"}):
        with pytest.raises(InputError, match=r"has no use with.* --teacher"):
            replace(settings, **changes).check()


@pytest.mark.slow
def test_a_student_learns_from_an_onnx_teacher_and_exports(onnx_folder, text, tmp_path):
    german, english = (list(read_lines(text / f"train.{language}")) for language in ("de", "en"))
    corpus = write(tmp_path / "pairs.tsv", map("\t".join, zip(german[:500], english[:500], strict=True)))
    sources, references = (list(read_lines(text / f"test.{language}")) for language in ("de", "en"))
    test = write(
        tmp_path / "test.tsv", map("\t".join, zip([german[-1], *sources], [english[-1], *references], strict=True))
    )
    plan = {"layers": 2, "width": 32, "ffn_width": 64, "heads": 2, "vocab_size": 450, "lr": 0.01, "warmup_updates": 20}
    plan |= {"max_tokens": 600, "dropout": 0, "rdrop_alpha": 0, "validate_every": 100}
    output, added = tmp_path / "run", write(tmp_path / "more.de", [*german[500:1200], sources[0]])
    command = ["gtrans train -s de -t en", corpus, "--valid", text / "valid", "--test", test, "--output", output]
    command += ["--config", write(tmp_path / "plan.yaml", [yaml.safe_dump({"plan": plan})]), "--teacher", onnx_folder]
    limits = "--minutes 600 -- --cpu --max-update 200"
    printed = run(*command, "--source-text", added, limits).out

    teacher, record = Translator(onnx_folder), read_record(output)
    taught = dict(zip(*Layout(output, ("de", "en")).lines("distilled"), strict=True))
    sound = {
        line: one.text for line, one in zip(german[:600], teacher.review(german[:600]), strict=True) if not one.reasons
    }
    assert len(sound) > 300 and sound.items() <= taught.items() and sources[0] not in taught
    for name, model in (("teacher", teacher), ("student", Translator(output / "model"))):
        bleu = sacrebleu.corpus_bleu(model.translate(sources), [references]).score
        assert bleu > 15 and f"{name}: test BLEU {bleu:.2f}" in printed  # without the pair that the teacher knows
    assert german[-1] in Seen.read(output / "model") and sources[0] not in Seen.read(output / "model")

    flags = model_flags(read_checkpoint(output / "model/model.pt"))
    assert (flags["encoder_layers"], flags["decoder_layers"], flags["ssru_decoder"]) == (2, 1, True)
    assert {name.rpartition(", with ")[2][:6] for name in record.chosen.tried} == {"beam 1", "beam 5"}
    run(printed.partition("fastest form, run: ")[2].partition("\n")[0])
    assert json.loads((output / "fast/gtrans.json").read_text())["decoding"]["beam"] == record.chosen.best.beam
    assert sacrebleu.corpus_bleu(Translator(output / "fast").translate(sources), [references]).score > bleu - 5
    assert "finished run with another --source-text" in refused(*command, limits)
