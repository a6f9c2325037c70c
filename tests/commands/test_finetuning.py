"""`gtrans train --from`: adapters and a retained domain for a model of ours, and a new language for a published one."""

import pytest
import sacrebleu
import torch
from support.commands import refused, run

from gtrans_plugin import InputError, Translator
from gtrans_plugin.cli import prepare
from gtrans_plugin.cli.parser import Parser
from gtrans_plugin.export.folder import export_folder
from gtrans_plugin.loading.defaults import settings_to_record, stored_defaults
from gtrans_plugin.store.checkpoint import DERIVED, read_checkpoint, save_checkpoint_as
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.config import as_yaml, read_settings
from gtrans_plugin.training.finetuning import StartingModel
from gtrans_plugin.training.layout import Layout
from gtrans_plugin.training.record import read_record
from gtrans_plugin.training.run import Run
from gtrans_plugin.training.settings import Settings

ANY_MODEL_IS_LARGE = "from gtrans_plugin.training import finetuning, speed; finetuning.LARGE = speed.LARGE = 1000"


def pairs_of(prefix):
    return list(zip(*(read_lines(prefix.with_suffix(f".{language}")) for language in ("de", "en")), strict=True))


def table(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


@pytest.mark.slow
def test_a_large_model_learns_by_adapters_and_its_old_domain_is_scored(data, gtrans_run, text, tmp_path):
    """The starting model has much left to learn, and lacks a character."""
    start, output = tmp_path / "start", tmp_path / "run"
    export_folder(data, gtrans_run / "checkpoint2.pt", start, beam=2)
    old = pairs_of(text / "train")
    new = {split: pairs_of(text / split) for split in ("valid", "test")}
    new["train"] = [*old[:1000], ("Das Ω sieht eine Katze.", "The Ω sees a cat.")]
    train, valid, test = (table(tmp_path / f"{split}.tsv", new[split]) for split in ("train", "valid", "test"))
    (tmp_path / "plan.yaml").write_text("plan: {start_share: 0.125, lr: 0.005, dropout: 0, max_tokens: 512}")
    command = ["gtrans train -s de -t en", train, "--valid", valid, "--test", test, "--from", start, "--output", output]
    command += ["--lora", "8", "--config", tmp_path / "plan.yaml", "--retain", table(tmp_path / "old.tsv", old[3000:])]
    printed = run(*command, "--minutes 600 -- --cpu --fp32 --max-update 80", before=ANY_MODEL_IS_LARGE).out

    record, tested = read_record(output), pairs_of(output / "text/retained-test")
    assert "adapters of rank 8" in printed and "--new-rows 1" in printed and "--store-ema" not in printed
    assert record.tested.scores.bleu > record.test_before.bleu and record.retained.share == 0.25
    mixed = pairs_of(output / "text/mixed")
    assert set(mixed) - set(new["train"]) < set(old[3000:]) - set(tested) and set(tested) < set(old[3000:])
    sources, references = map(list, zip(*tested, strict=True))
    before, after = (
        sacrebleu.corpus_bleu(Translator(model, cpu=True).translate(sources), [references]).score
        for model in (start, output / "model")
    )
    assert f"old domain BLEU {after:.2f}, from {before:.2f} before" in printed and "may have been trained" in printed
    assert Translator(output / "model", cpu=True).translate([de for de, _ in new["test"]]) == list(
        read_lines(output / "test.txt")
    )

    paths = (start / "model.pt", output / "checkpoints" / record.chosen.best.checkpoint, output / "model/model.pt")
    first, tuned, delivered = (read_checkpoint(path)["model"] for path in paths)
    layer, table_name = "decoder.layers.1.fc2", "decoder.embed_tokens"
    change = tuned[f"{layer}.lora_scale"] * tuned[f"{layer}.lora_up"] @ tuned[f"{layer}.lora_down"]
    torch.testing.assert_close(delivered[f"{layer}.weight"], first[f"{layer}.weight"] + 0.875 * change)
    new_row = tuned[f"{table_name}.new_rows"] * tuned[f"{table_name}.row_scale"]
    assert torch.equal(delivered[f"{table_name}.weight"], torch.cat([first[f"{table_name}.weight"], new_row]))
    assert delivered.keys() == first.keys()
    assert "a finished run with another --retain" in refused(
        *command[:-1], valid, "--minutes 600 -- --cpu --fp32 --max-update 80"
    )


def test_a_checkpoint_keeps_the_search_settings_of_the_model_that_it_started_from(released, tmp_path):
    data, start, tuned = released / "data", tmp_path / "start", tmp_path / "tuned.pt"
    export_folder(data, released / "gtrans.pt", start, beam=4, lenpen=0.6, copy_spans=False)
    state = read_checkpoint(released / "gtrans.pt")
    state["cfg"]["checkpoint"]["finetune_from_model"] = str(start / "model.pt")
    save_checkpoint_as(state | {DERIVED: settings_to_record(state)}, tuned)
    for given, beam in (({}, 4), ({"max_len_b": 9}, 4), ({"beam": 2}, 2)):
        decoding, rules = stored_defaults(data, tuned, given)
        assert (decoding.beam, decoding.lenpen, rules.copy_spans) == (beam, 0.6, False)


def test_preparing_names_the_characters_that_a_kept_vocabulary_lacks(released, tmp_path, capsys):
    corpus = table(tmp_path / "new.tsv", [("Der Hund sieht Ω.", "The dog sees Œ."), ("Der Hund.", "The dog.")])
    prepare.add_arguments(parser := Parser())
    words = [
        "-s",
        "de",
        "-t",
        "en",
        "--vocab",
        released / "data",
        "--trainpref",
        corpus,
        "--destdir",
        tmp_path / "data",
    ]
    prepare.run(parser.parse_args(list(map(str, words))))
    assert "cannot read or write them: Œ Ω\n`gtrans train --from" in capsys.readouterr().out


@pytest.mark.parametrize("given", [{"like": "cs"}, {"retain": "old.tsv"}, {"plan": {"lora": 8}}])
def test_the_settings_of_a_fine_tuning_need_a_starting_model(given):
    with pytest.raises(InputError, match="has no use without --from"):
        Settings(["corpus"], "de", "en", **given).check()


def test_a_name_on_the_hub_stays_one_in_a_config_and_a_path_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name, stored in (("google-t5/t5-small", "google-t5/t5-small"), ("runs/typo", str(tmp_path / "runs/typo"))):
        (config := tmp_path / "runs/config.yaml").write_text(as_yaml(Settings(from_model=name)))
        assert read_settings(config).from_model == stored


def test_a_new_direction_must_beat_the_grown_model_and_the_model_as_it_was(released, tmp_path):
    export_folder(released / "data", released / "gtrans.pt", start := tmp_path / "model")
    for languages, expected in ((("de", "en"), [start]), (("de", "fr"), [tmp_path / "start", start])):
        tuning = Run(None, Layout(tmp_path, languages), None, None, StartingModel(start, languages), None, None)
        assert tuning.baselines == expected
        assert [tuning.baseline_pairs(pairs) for pairs in (7, 1000)] == [7, 1000 if len(expected) == 1 else 50]
