"""`--lora` and freezing through `fairseq-train`, and what the other commands make of such a checkpoint."""

import pytest
import torch
from support.commands import GTRANS, USER_DIR, last_weights, refused, run, train

from gtrans_plugin import Scorer
from gtrans_plugin.export.average import average_checkpoints
from gtrans_plugin.export.folder import export_folder
from gtrans_plugin.hooks import loading
from gtrans_plugin.nn.adapters import adapters_in, merge_adapters
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint

PAIR = ["The dog sees a cat."], ["Der Hund sieht eine Katze."]


@pytest.mark.slow
def test_adapters_resume_and_merge_and_the_frozen_weights_stay_unrounded(data, checkpoint, tmp_path, monkeypatch):
    flags = ["--finetune-from-model", checkpoint, "--lora", "4", "--new-rows", "9", "--bf16", "--store-ema"]
    flags += ["--warmup-updates", "1", "--lr", "1e-3", "--relative-steps", "--disable-validation"]
    train(data, tmp_path / "whole", flags, "--max-update 4")
    train(data, tmp_path / "halves", flags, "--max-update 2")
    again = ["fairseq-train", data, USER_DIR, "--save-dir", tmp_path / "halves", "--max-update 4"]
    assert "another --lora; add --reset-optimizer" in refused(*again, "--lora 2")
    run(*again, before="from gtrans_plugin.hooks import loading; loading.LARGE_FILE = 0")
    tuned, start = last_weights(tmp_path / "whole"), read_checkpoint(checkpoint)["model"]
    torch.testing.assert_close(last_weights(tmp_path / "halves"), tuned)
    assert all(torch.equal(tuned[name], start[name]) for name, _ in start.items() if name.endswith("weight"))

    monkeypatch.setattr(loading, "LARGE_FILE", 0)
    path = tmp_path / "whole/checkpoint_last.pt"
    export_folder(data, path, tmp_path / "model")
    average_checkpoints([path, checkpoint], tmp_path / "mean.pt")
    state, mean = (read_checkpoint(tmp_path / name) for name in ("model/model.pt", "mean.pt"))
    assert not adapters_in(state["model"]) and model_flags(state)["lora"] == 0
    merged = merge_adapters(tuned)
    torch.testing.assert_close(dict(state["model"]), merged)
    torch.testing.assert_close(mean["model"], {name: (merged[name] + start[name]) / 2 for name in start})
    changed = (merged["decoder.embed_tokens.weight"] != start["decoder.embed_tokens.weight"]).any(dim=1)
    assert changed[-9:].all() and not changed[:-9].any()
    models = [(tmp_path / "model",), (data, path), (data, checkpoint)]
    exported, adapted, before = (Scorer(*model).log_probs(*PAIR) for model in models)
    assert exported == adapted != before


def test_random_weights_are_not_frozen(data, tmp_path):
    command = ["fairseq-train", data, USER_DIR, GTRANS, "--optimizer adam --max-tokens 600 --save-dir", tmp_path]
    assert "--freeze-encoder would freeze random weights" in refused(*command, "--freeze-encoder")
