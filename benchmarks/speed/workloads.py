"""The data folders and checkpoints that the decoding benchmarks time. They are made once and kept."""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from .. import inputs
from ..inputs import OUR_TRAINING, STOCK_TRAINING
from ..paths import ROOT, RUNS, public_corpus
from .workers import FORCED_LENGTH

OURS = ["--user-dir", str(ROOT / "gtrans_plugin")]
NAIVE = ["--user-dir", str(ROOT / "tests/support/naive_gtrans")]
BASE_VOCABULARY = 32_000

FUSION_OFF = "--encoder-group-type none --decoder-group-type none"

_OUR_WAY = f"{OUR_TRAINING} --share-all-embeddings"
_STOCK_WAY = f"{STOCK_TRAINING} --share-decoder-input-output-embed"
_FCONV = "--arch fconv --criterion label_smoothed_cross_entropy --optimizer adam --share-input-output-embed"
# fairseq's models, sized to our tiny presets' parameters.
WITHOUT_ATTENTION: list[dict[str, tuple[list[str], str]]] = [
    {
        "fconv": (
            [],
            f"""{_FCONV} --encoder-embed-dim 96 --decoder-embed-dim 96 --decoder-out-embed-dim 96
            --encoder-layers [(124,3)]*4 --decoder-layers [(124,3)]*4""",
        ),
        "bytenet_tiny": (OURS, f"--arch bytenet_tiny {_OUR_WAY}"),
    },
    {
        # fconv cannot share one table between the languages, so here it has as many parameters outside the tables.
        "fconv-wide": (
            [],
            f"""{_FCONV} --encoder-embed-dim 192 --decoder-embed-dim 192 --decoder-out-embed-dim 192
            --encoder-layers [(128,3)]*4 --decoder-layers [(128,3)]*4""",
        ),
        "bytenet_tiny": (OURS, f"--arch bytenet_tiny {_OUR_WAY}"),
    },
    {
        "lstm": (
            [],
            f"""--arch lstm {_STOCK_WAY} --share-all-embeddings --encoder-embed-dim 128 --decoder-embed-dim 128
            --decoder-out-embed-dim 128 --encoder-hidden-size 352 --decoder-hidden-size 352""",
        ),
        "gru_encdec_tiny": (OURS, f"--arch gru_encdec_tiny {_OUR_WAY}"),
    },
]


TINY_METHOD = """The tiny models have had 4 epochs of Multi30k de-en, and decode its test 2016 at beam 5, or the first
    50 sentences singly. GTrans is the paper's form."""
BASE_METHOD = """The base models are untrained and have 32,000 words. They decode newstest2014's 64 sentences of median
    length at beam 5, or 4 of them singly, and every output is forced to 30 tokens. GTrans is the paper's form."""
BATCH_SIZES = {"64 at a time": 64, "Singly": 1}


@dataclass
class Workload:
    """`data` holds the sentences to decode in batches as its test set, and singly as its validation set."""

    folder: Path
    stock: Path
    gtrans: Path
    forced: bool  # whether every output is made the same length

    def __post_init__(self) -> None:
        self.data, self.naive, self.engine = self.folder / "data", self.folder / "naive.pt", self.folder / "engine"

    def lines(self, split: str) -> list[str]:
        return (self.folder / f"{split}.de").read_text("utf-8").splitlines()

    def lines_for(self, batch_size: int) -> list[str]:
        return self.lines("test" if batch_size > 1 else "valid")

    def generation_flags(self, batch_size: int) -> list[str]:
        """Returns those of fairseq-generate, without `--path`."""
        flags = f"--beam 5 --batch-size {batch_size} --gen-subset {'test' if batch_size > 1 else 'valid'}"
        forced = f"--min-len {FORCED_LENGTH} --max-len-b {FORCED_LENGTH}" if self.forced else ""
        return [str(self.data), *flags.split(), *forced.split()]

    def exported(self, is_fast: bool) -> Path:
        """Returns the ONNX export of the GTrans model."""
        folder = self.folder / ("onnx-fast" if is_fast else "onnx-exact")
        if not folder.exists():
            flags = ["--format", "onnx", "--output", folder, *(["--fast"] if is_fast else [])]
            inputs.call("gtrans", "export", self.data, "--path", self.gtrans, *flags)
        return folder

    def prepare(self, train: Path, vocabulary: list[object], splits: dict[str, list[str]]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        flags: list[object] = ["--trainpref", train, *vocabulary, "--destdir", self.data]
        for split, lines in splits.items():
            for language in ("de", "en"):  # the references are not used
                (self.folder / f"{split}.{language}").write_text("\n".join(lines) + "\n", "utf-8")
            flags += [f"--{split}pref", self.folder / split]
        inputs.call("gtrans", "prepare", "-s", "de", "-t", "en", *flags)

    def convert(self) -> None:
        """The GTrans weights for the naive model, and the stock ones for CTranslate2."""
        sys.path.append(str(ROOT / "tests"))
        from ctranslate2.converters import FairseqConverter
        from support.naive_gtrans import naive_name

        state = torch.load(self.gtrans, map_location="cpu")
        state["cfg"]["model"].arch = state["cfg"]["model"]._name = "naive_gtrans"
        state["model"] = {naive_name(name): value for name, value in state["model"].items()}
        state["model"] |= {f"{side}.version": torch.tensor([3.0]) for side in ("encoder", "decoder")}
        torch.save(state, self.naive)
        FairseqConverter(str(self.stock), str(self.data), "de", "en").convert(str(self.engine))


def untrained(data: Path, folder: Path, flags: list[str]) -> tuple[Path, int]:
    """A checkpoint after one update, and its number of parameters."""
    path = folder / "checkpoint_last.pt"
    if not path.exists():
        inputs.call("fairseq-train", data, *flags, "--max-update", 1, "--disable-validation", "--save-dir", folder)
    moments = torch.load(path, map_location="cpu")["last_optimizer_state"]["state"].values()
    return path, sum(moment["exp_avg"].numel() for moment in moments)


def tiny() -> Workload:
    """The trained models on Multi30k's test 2016: all of it in batches, and 50 sentences singly."""
    corpus = inputs.multi30k()
    stock, gtrans = (inputs.four_epochs(name) / "checkpoint_best.pt" for name in ("stock", "gtrans"))
    work = Workload(RUNS / "speed/tiny", stock, gtrans, forced=False)
    if not work.engine.exists():
        lines = (corpus / "text/test_2016_flickr.de").read_text("utf-8").splitlines()
        work.prepare(corpus / "text/train", ["--vocab", corpus / "data"], {"test": lines, "valid": lines[:50]})
        work.convert()
    return work


def base_data() -> Workload:
    """newstest2014 to train on, and its 64 sentences of median length to decode, or 4 of them singly. No models yet."""
    folder = RUNS / "speed/base"
    work = Workload(folder, folder / "stock/checkpoint_last.pt", folder / "gtrans/checkpoint_last.pt", forced=True)
    finished = folder / "data.done"
    if finished.exists():
        return work
    news = public_corpus("newstest2014") / "newstest2014"
    lines = sorted(news.with_suffix(".de").read_text("utf-8").splitlines(), key=len)
    middle = lines[len(lines) // 2 - 32 :][:64]
    work.prepare(news, ["--vocab-size", 8000], {"test": middle, "valid": middle[:4]})
    for language in ("de", "en"):  # the text is too small for 32,000 subwords, so unused ones fill the table
        with (work.data / f"dict.{language}.txt").open("a") as dictionary:
            dictionary.writelines(f"filler{index} 0\n" for index in range(BASE_VOCABULARY - 8000))
    finished.touch()
    return work


def base() -> Workload:
    """The same with untrained base models."""
    work = base_data()
    if work.engine.exists():
        return work
    flags = "-s de -t en --share-all-embeddings --optimizer sgd --lr 1e-6 --batch-size 8 --max-update 1"
    flags += " --disable-validation --distributed-world-size 1"
    for path, model in ((work.stock, ["--arch", "transformer"]), (work.gtrans, [*OURS, "--arch", "gtrans_base"])):
        inputs.call("fairseq-train", work.data, *model, *flags.split(), "--save-dir", path.parent)
    work.convert()
    return work
