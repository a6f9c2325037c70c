"""No setting is dropped, and a mistake gets one line or an `InputError`."""

import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from support.building import SIZE, TASK, build, log_probs, make_batch, shake
from support.commands import GTRANS, ROOT, SCHEDULE, USER_DIR, generate, refused, run, train

from gtrans_plugin import InputError, Scorer, Translator
from gtrans_plugin.cli import parse_arguments
from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.inference.batches import batches_by_length
from gtrans_plugin.search.limits import limit_terms
from gtrans_plugin.training.config import read_settings

pytestmark = pytest.mark.slow

DOG, CAT = "Der Hund schläft.", "Die Katze läuft."


def test_a_repeated_flag_adds_up_or_is_named(capsys):
    args = parse_arguments(["translate", "m", "--model-overrides", "{'a': 1}", "--model-overrides", "{'b': 2}"])
    assert args.model_overrides == {"a": 1, "b": 2}
    assert len(parse_arguments(["inspect", "m", "--path", "a", "b", "--path", "c"]).path) == 3
    assert parse_arguments(["translate", "m", "--beam", "2", "--beam", "3"]).beam == 3
    assert "--beam is given twice; 3 is used" in capsys.readouterr().err
    args = parse_arguments(["prepare", "-s", "de", "--trainpref", "t", "--destdir", "a", "--destdir", "b"])
    assert args.destdir.name == "b"
    assert "--destdir is given twice; b is used" in capsys.readouterr().err
    for words, message in (("--path a --path b", "--path is given twice"), ("--bean 2", "did you mean --beam?")):
        with pytest.raises(SystemExit):
            parse_arguments(["translate", "m", *words.split()])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [("minuts: 3", "did you mean minutes?"), ("minutes: 3\nminutes: 4", "line 2: minutes is given")],
)
def test_a_config_drops_no_key(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_settings(tmp_path / "config.yaml")


def test_a_mistyped_key_under_hydra(data, tmp_path):
    config = ["--config-dir", ROOT / "examples", "--config-name", "gtrans_tiny", f"task.data={data}"]
    result = run(
        "fairseq-hydra-train", config, "+model.encoder_layer=2", f"checkpoint.save_dir={tmp_path}", check=False
    )
    assert result.code and "did you mean encoder_layers?" in result.err and "Traceback" not in result.err


def test_fairseqs_own_model_refuses_a_mistyped_override(data, tmp_path):
    train(data, tmp_path, "--arch transformer --max-update 1", SIZE.replace("5", "1"))
    path, typo = tmp_path / "checkpoint_last.pt", ["--model-overrides", "{'dropuot': 0}"]
    for command in (["gtrans translate"], ["fairseq-generate", USER_DIR]):
        assert "did you mean dropout?" in refused(*command, data, "--path", path, typo)
    assert Translator(data, path, model_overrides={"dropout": 0.2}).engine.models[0].encoder.dropout_module.p == 0.2


def test_fairseqs_flags_for_pre_ln_and_its_others(capsys):
    both = "--encoder-normalize-before --decoder-normalize-before"
    assert (
        build(f"--arch gtrans_tiny {SIZE} {both}").config == build(f"--arch gtrans_tiny {SIZE} --residual pre").config
    )
    for flags, message in (("--encoder-normalize-before", "one side"), (f"{both} --residual admin", "excludes")):
        with pytest.raises(InputError, match=message):
            build(f"--arch admin_tiny {flags}")
    with pytest.raises(SystemExit):
        build("--arch admin_tiny --cross-self-attention")
    assert "unsupported with --arch admin_tiny" in capsys.readouterr().err


def test_layerdrop_skips_layers_at_its_rate_in_training_only():
    model, batch, ran = build(f"--arch gtrans_tiny {SIZE} --encoder-layerdrop 0.4"), make_batch(2), []
    for layer in model.encoder.layers:
        layer.register_forward_hook(lambda layer, *_: ran.append(layer))
    log_probs(model, batch)
    assert len(ran) == 5
    ran.clear()
    for _ in range(100):
        model.train().encoder(batch["net_input"]["src_tokens"])
    assert len(ran) == pytest.approx(0.6 * 500, abs=35)


def test_a_skipped_layer_is_the_identity(monkeypatch):
    model, batch = shake(build(f"--arch gtrans_tiny {SIZE} --decoder-layerdrop 0.5")), make_batch()
    monkeypatch.setattr(torch, "rand", lambda *_, **__: torch.tensor([1, 0, 1, 1, 0]))
    dropped = log_probs(model.train(), batch)
    for index in (1, 4):
        model.decoder.layers[index].forward = lambda x, *_: x
    torch.testing.assert_close(dropped, log_probs(model.eval(), batch))


@pytest.mark.parametrize("flags", [f"gtrans_tiny {SIZE}", f"gtrans_tiny {SIZE} --group-mix logit", "gru_encdec_tiny"])
def test_accuracy_is_fairseqs(flags):
    model, batch = shake(build(f"--arch {flags}")), make_batch(200)
    stock = LabelSmoothedCrossEntropyCriterion(TASK, False, 0.1, report_accuracy=True)(model, batch)[2]
    ours = FusedProbabilityCriterion(TASK, 0.1, report_accuracy=True)(model, batch)[2]
    assert ours["n_correct"] == stock["n_correct"] > 0


def test_accuracy_layerdrop_and_half_precision_through_the_commands(data, checkpoint, tmp_path):
    flags = "--report-accuracy --encoder-layerdrop 0.5 --decoder-layerdrop 0.5 --fp16 --cpu --fp16-init-scale 1"
    result = train(data, tmp_path, flags, "--max-update 3 --finetune-from-model", checkpoint)
    assert 40 < float(result.logged("valid")[0]["valid_accuracy"]) <= 100
    assert len(generate(data, checkpoint, "--fp16 --cpu").rows("H")) == 40
    assert Translator(data, checkpoint, fp16=True, cpu=True).translate(DOG)


def test_fairseqs_commands_end_with_one_line(data, checkpoint, tmp_path):
    decode = ["fairseq-generate", data, USER_DIR, "--path", checkpoint]
    assert "--replace-unk requires" in refused(*decode, "--replace-unk")
    assert "--beam must be from 1 to 10,000" in refused(*decode, "--beam 1000000")
    unknowns = ["fairseq-interactive", *decode[1:], "--replace-unk --unkpen -100 --max-len-b 3"]
    assert "--replace-unk needs --print-alignment" in refused(*unknowns, stdin=b"x\n")
    assert run(*unknowns, "--print-alignment", stdin="▁Hund\n".encode()).last_fields("H") == ["▁Hund ▁Hund ▁Hund"]
    start = ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--save-dir", tmp_path]
    assert "does not exist" in refused(*start, "--finetune-from-model missing.pt")


def test_wide_beams_and_long_lines_shrink_their_batches(data, checkpoint):
    sizes = {beam: len(next(batches_by_length([10] * 100, 4096, 64, beam))) for beam in (5, 8, 64, 1000)}
    assert sizes == {5: 64, 8: 64, 64: 8, 1000: 1}
    assert list(batches_by_length([5000, 3, 3], 4096)) == [[1, 2], [0]]
    assert Translator(data, checkpoint, beam=1000, max_len_b=8).translate(DOG)


def test_a_higher_limit_never_lowers_the_one_that_grows():
    given = [(None, None), (None, 300), (None, 50), (0, 300)]
    assert [limit_terms(a, b) for a, b in given] == [(2, 200), (2, 300), (0, 50), (0, 300)]


def test_the_python_interface(data, checkpoint, caplog):
    translator, scorer = Translator(data, checkpoint), Scorer(data, checkpoint)
    dog, cat = translator.translate([DOG, CAT])
    assert translator.translate(f"{DOG}\r\n\n{CAT}") == f"{dog}\r\n\n{cat}"
    assert list(translator.stream(DOG)) == list(translator.stream([f"{DOG}\n"])) == [dog]
    assert translator.translate([]) == scorer.log_probs([], []) == []
    misuses = [
        *(
            lambda text=text: translator.translate(text)
            for text in (None, b"a", [b"a"], [None], "\ud800", 3, "a" * 2**20)
        ),
        *(lambda size=size: translator.stream([DOG], size) for size in (0, None, 1.5)),
        lambda: list(translator.stream([f"{DOG}\n{CAT}"])),
        *(
            lambda pair=pair: scorer.log_probs(*pair)
            for pair in ((["a"], []), ("a", "b"), ([None], ["a"]), (None, None))
        ),
        lambda: scorer.phrase_vectors([]),
        lambda: scorer.word_vectors(["a"], "left"),
        lambda: Scorer(data, [checkpoint] * 2),
        *(lambda given=given: Translator(*given) for given in ((data, []), (None,), (data, 3), (data, [None]))),
        *(
            lambda options=options: Translator(data, checkpoint, **options)
            for options in (
                {"beam": "5"},
                {"beam": 10**6},
                {"lenpen": float("nan")},
                {"model_overrides": "a"},
                {"max_len_a": -1},
            )
        ),
    ]
    for misuse in misuses:
        with pytest.raises(InputError):
            misuse()
