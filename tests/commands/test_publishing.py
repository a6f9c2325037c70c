"""What an export holds, and which defaults it takes from its checkpoint."""

import json
import shutil
import zipfile
from argparse import Namespace
from dataclasses import asdict, replace
from hashlib import sha256

import numpy as np
import pytest
import sentencepiece
import torch
from fairseq import options, tasks
from fairseq.data.indexed_dataset import MMapIndexedDatasetBuilder
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models.transformer import TransformerConfig
from omegaconf import OmegaConf
from support.commands import train, words
from support.exporting import STOCK, gtrans

from gtrans_plugin import GTransModel, Scorer, Translator
from gtrans_plugin.loading.defaults import defaults_for, stored_defaults
from gtrans_plugin.store.folder import open_folder
from gtrans_plugin.store.subwords import clean_subword_models
from gtrans_plugin.text.lines import read_lines

SECRET = "acme"
# As a flag's value. Some have no slash, and some are no paths.
PRIVATE = {
    **dict.fromkeys(["data", "save_dir", "user_dir", "restore_file", "pretrained_encoder"], f"/home/{SECRET}/x"),
    **dict.fromkeys(["wandb_project", "tensorboard_logdir", "train_subset", "valid_subset", "log_file"], SECRET),
    "distributed_init_method": f"tcp://{SECRET}:1",
    "finetune_from_model": f"{SECRET}.pt",
    "ema_seed_model": f"{SECRET}.pt",
}


def with_secrets(source, path):
    state = torch.load(source)
    for section in state["cfg"].values():
        flags = vars(section) if isinstance(section, Namespace) else section or {}
        flags.update({name: value for name, value in PRIVATE.items() if name in flags})
    vars(state["cfg"]["model"])["flag_of_a_later_release"] = SECRET
    state["extra_state"]["note"] = state["extra_state"]["train_iterator"]["note"] = state["note"] = SECRET
    state["optimizer_history"][-1]["lr_scheduler_state"]["note"] = SECRET
    torch.save(state, path)  # under its own name, which the archive records
    return path


def name_trainers_files(subwords):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(subwords.read_bytes())
    model.trainer_spec.input.append(f"/home/{SECRET}/train.txt")
    model.trainer_spec.model_prefix = SECRET
    subwords.write_bytes(model.SerializeToString())


@pytest.fixture
def private_data(released, tmp_path):
    data = shutil.copytree(released / "data", tmp_path / f"{SECRET} data")
    name_trainers_files(data / "sentencepiece.bpe.model")
    return data


def assert_clean(output):
    files = [output] if output.is_file() else list(output.iterdir())
    assert files
    for file in files:
        assert SECRET.encode() not in file.read_bytes(), file
        if zipfile.is_zipfile(file) and file.suffix == ".pt":
            assert "/" not in repr({name: value for name, value in torch.load(file).items() if name != "model"})


@pytest.mark.parametrize(
    ("name", "command"),
    [
        *((name, "export") for name in ("gtrans", "gru", "bytenet_lm", "bart", "bart_translation")),
        *(("admin", f"export --format {kind}") for kind in ("onnx", "fairseq", "ctranslate2")),
        ("gtrans", "export --format gtrans"),
        ("admin", "graft"),
        ("bart", "average"),
        ("cslm", "average"),
    ],
)
def test_no_file_of_an_export_names_its_trainer(released, private_data, tmp_path, name, command):
    for extra in {"onnx", "ctranslate2"} & {*command.split()}:
        pytest.importorskip(extra)
    checkpoint = with_secrets(released / f"{name}.pt", tmp_path / f"{SECRET}.pt")
    model = [checkpoint] if command == "average" else [private_data, "--path", checkpoint]
    gtrans(command, *model, "--output", tmp_path / "out")
    assert_clean(tmp_path / "out")


def untrained(data, flags, layout, path):
    """A checkpoint of one of fairseq's own models, as its command, hydra, or an old release of it lays one out."""
    private = f"--save-dir /home/{SECRET} --wandb-project {SECRET} --max-tokens 99"
    args = options.parse_args_and_arch(options.get_training_parser(), words(data, flags, private))
    config = convert_namespace_to_omegaconf(args)
    model = tasks.setup_task(config.task).build_model(config.model)
    settings = {"args": None, "cfg": OmegaConf.to_container(config, resolve=True, enum_to_str=True)}
    if layout == "hydra":
        settings["cfg"]["model"] = asdict(TransformerConfig.from_namespace(args)) | {"_name": "transformer"}
        settings["cfg"]["model"]["encoder"]["embed_path"] = f"{SECRET}.txt"
    history = {"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 1}
    rest = {
        "model": model.state_dict(),
        "optimizer_history": [history],
        "extra_state": {"train_iterator": {"epoch": 1}},
    }
    torch.save(({"args": args} if layout == "old" else settings) | rest, path)
    return path


DECODER = "--decoder-layers 1 --decoder-embed-dim 16 --decoder-ffn-embed-dim 8 --decoder-attention-heads 2"
TAGS = "--task translation_multi_simple_epoch --lang-pairs de-en --encoder-langtok src --decoder-langtok"


@pytest.mark.parametrize(
    ("flags", "layout"),
    [
        (f"--task language_modeling --arch transformer_lm {DECODER} --decoder-input-dim 16 --add-bos-token", "command"),
        ("-s de -t en --arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8 --encoder-bidirectional", "command"),
        ("-s de -t en --arch fconv_iwslt_de_en --encoder-layers [(8,3)] --decoder-layers [(8,3)]*2", "command"),
        (f"{TAGS} {STOCK}", "command"),
        (f"-s de -t en {STOCK} --activation-fn gelu", "old"),
        (f"-s de -t en {STOCK} --activation-fn gelu", "hydra"),
    ],
    ids=["language model", "lstm", "fconv", "multilingual", "old", "hydra"],
)
def test_fairseqs_own_models_keep_what_they_need(private_data, tmp_path, flags, layout):
    checkpoint = untrained(private_data, flags, layout, tmp_path / "stock.pt")
    gtrans("average", checkpoint, "--output", tmp_path / "mean.pt")
    assert_clean(tmp_path / "mean.pt")
    if layout == "hydra":  # its file of embeddings does not exist, and fairseq would read it
        state = torch.load(checkpoint)
        state["cfg"]["model"]["encoder"]["embed_path"] = None
        torch.save(state, checkpoint)
    gtrans("export", private_data, "--path", checkpoint, "--output", tmp_path / "model")
    assert_clean(tmp_path / "model")
    scorers = [Scorer(private_data, checkpoint), Scorer(private_data, tmp_path / "mean.pt"), Scorer(tmp_path / "model")]
    text = (["The dog sleeps."], ["Der Hund schläft."] if scorers[0].reads_source else None)
    assert len({scorer.log_probs(*text)[0] for scorer in scorers}) == 1


def test_a_stored_folder_is_cleaned_in_place_and_translates_as_it_did(released, tmp_path):
    folder = shutil.copytree(released / "folder", tmp_path / "run/model")
    (tmp_path / "run/run.json").write_text('{"version": 1, "steps": {}}')
    with_secrets(released / "folder/model.pt", folder / "model.pt")
    name_trainers_files(folder / "sentencepiece.bpe.model")
    description = json.loads((folder / "gtrans.json").read_text())
    description["files"] = {name: sha256((folder / name).read_bytes()).hexdigest() for name in description["files"]}
    description["decoding"]["lenpen"] = 1.01
    (folder / "gtrans.json").write_text(json.dumps(description))
    gtrans("export", folder, "--output", folder)
    assert_clean(folder)
    sources, expected = (list(read_lines(released / name)) for name in ("sources.de", "gtrans.en"))
    assert Translator(folder, lenpen=1).translate(sources) == expected
    hub = GTransModel.from_pretrained(str(folder))
    assert hub.translate(sources, lenpen=1) == expected
    assert open_folder(folder).decoding.lenpen == hub.cfg.generation.lenpen == 1.01


def test_a_folder_of_version_1_has_no_origin_until_it_is_exported_again(released, tmp_path):
    folder = shutil.copytree(released / "folder", tmp_path / "model")
    old = open_folder(folder)
    assert old.origin is None
    with pytest.raises(SystemExit, match="give --overwrite"):
        gtrans("export", released / "folder", "--output", folder)
    gtrans("export", folder, "--output", folder)
    assert json.loads((folder / "gtrans.json").read_text())["version"] == 2
    assert replace(open_folder(folder), files=old.files, origin=None) == old
    gtrans("export", released / "folder", "--output", folder)


def test_an_average_of_one_checkpoint_scores_as_that_does(released, tmp_path):
    gtrans("average", released / "cslm.pt", "--output", tmp_path / "mean.pt")
    scores = [
        Scorer(released / "data", path).log_probs(["The dog."]) for path in (released / "cslm.pt", tmp_path / "mean.pt")
    ]
    assert scores[0] == scores[1]


def test_sentencepieces_own_trainer_leaves_no_trace(text, tmp_path):
    corpus = shutil.copy(text / "valid.en", tmp_path / f"{SECRET}.txt")
    sizes = {"vocab_size": 50, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(input=corpus, model_prefix=tmp_path / "sentencepiece.bpe", **sizes)
    path, lines = tmp_path / "sentencepiece.bpe.model", list(read_lines(corpus))
    expected = sentencepiece.SentencePieceProcessor(str(path)).encode(lines)
    assert SECRET.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes() + b'"\n\n\x08\n\x06sample')  # field 4, as older trainers wrote it
    clean_subword_models(tmp_path)
    assert not any(word.encode() in path.read_bytes() for word in (SECRET, tmp_path.name, "sample"))
    assert sentencepiece.SentencePieceProcessor(str(path)).encode(lines) == expected


def test_companions_travel_and_a_users_file_does_not(released, tmp_path):
    data = shutil.copytree(released / "data", tmp_path / "data")
    for name in ("seen.npz", "casing.de.json", "seen.de"):
        (data / name).write_text(name)
    gtrans("export", data, "--path", released / "gru.pt", "--output", tmp_path / "first")
    gtrans("export", tmp_path / "first", "--output", tmp_path / "second")
    listed = open_folder(tmp_path / "second").files
    assert {name for name in listed if name.startswith(("seen", "casing"))} == {"seen.npz", "casing.de.json"}


@pytest.mark.parametrize(
    ("name", "flags", "architecture"),
    [("admin", [], "transformer"), ("gtrans", ["--decoder-groups", "1"], "gtrans_tiny")],
)
def test_an_output_named_as_a_checkpoint_is_one(released, tmp_path, name, flags, architecture):
    model = [released / "data", "--path", released / f"{name}.pt", *flags]
    gtrans("export", *model, "--output", tmp_path / "x.pt")
    assert torch.load(tmp_path / "x.pt")["cfg"]["model"].arch == architecture
    gtrans("export", *model, "--output", tmp_path / "x.v2")
    assert "model.pt" in open_folder(tmp_path / "x.v2").files


def lengths(source, target):
    return np.stack([source, target]).round()


DRAW = np.random.default_rng(1)
SENTENCES, NOISE = DRAW.integers(4, 60, 2000), DRAW.normal(1, 0.15, 2000)
SUMMARIES = lengths(DRAW.integers(80, 400, 2000), DRAW.integers(15, 41, 2000))


@pytest.mark.parametrize("ratio", [0.25, 0.8, 1, 1.7, 4])
def test_a_translators_limit_holds_its_training_pairs(ratio):
    source, target = pairs = lengths(SENTENCES, SENTENCES * ratio * NOISE)
    decoding, text = defaults_for([pairs])
    assert text.split_sentences and text.copy_spans
    assert (target <= decoding.max_len_a * source + decoding.max_len_b).mean() >= 0.999
    assert decoding.max_len_a == pytest.approx(1.5 * max(ratio, 1), abs=0.1)


@pytest.fixture
def summaries(released, tmp_path):
    data = shutil.copytree(released / "data", tmp_path / "data")
    for language, sizes in zip(("de", "en"), SUMMARIES.astype(int), strict=True):
        builder = MMapIndexedDatasetBuilder(str(data / f"train.de-en.{language}.bin"), np.uint16)
        for size in sizes[:200]:
            builder.add_item(torch.full([size], 5))
        builder.finalize(str(data / f"train.de-en.{language}.idx"))
    return data


def test_a_summariser_is_known_without_its_training_set(summaries, tmp_path):
    model = "--arch gru_encdec_tiny --embed-dim 8 --hidden-dim 8 --maxout-dim 8"
    train(summaries, tmp_path / "run", model, "--max-tokens 1000 --max-update 1 --valid-subset train")
    for file in summaries.glob("train.*"):
        file.unlink()
    gtrans("average", tmp_path / "run/checkpoint_last.pt", "--output", tmp_path / "mean.pt")
    for checkpoint in (tmp_path / "run/checkpoint_last.pt", tmp_path / "mean.pt"):
        decoding, text = stored_defaults(summaries, checkpoint)
        assert (decoding.max_len_a, decoding.max_len_b, text.split_sentences, text.copy_spans) == (0, 60, False, False)


def test_a_summariser_reads_its_text_whole(released, summaries, tmp_path):
    data, checkpoint = summaries, released / "gru.pt"
    gtrans("export", data, "--path", checkpoint, "--output", tmp_path / "model")
    description = open_folder(tmp_path / "model")
    assert not (description.text.split_sentences or description.text.copy_spans)
    assert (description.decoding.max_len_a, description.decoding.max_len_b) == (0, 60)
    assert stored_defaults(data, checkpoint) == (description.decoding, replace(description.text, normalization="nfc"))

    gtrans("export", data, "--path", checkpoint, "--split-sentences", "--max-len-b 9", "--output", tmp_path / "model")
    description = open_folder(tmp_path / "model")
    assert description.text.split_sentences and description.decoding.max_len_b == 9
