"""How fast and how well the default model translates: under torch, as an ONNX export, and with `--fast`.

The model is that of `run.sh scarce --systems gtrans --corpora multi30k`. The rest takes five minutes on two cores.
"""

import argparse
import logging
import shutil
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from sacrebleu import corpus_bleu

from .. import inputs
from ..paths import RUNS
from ..store import Store
from . import racing, workers

PEER_SECONDS, SINGLY = 80, 50
TABLES = {
    "decoding": f"""The model of `gtrans train` on Multi30k de-en translates test 2016 at beam 5 on the CPU, or {SINGLY}
        validation sentences singly. Ours is timed from text to text, and stock fairseq by the time that
        `fairseq-generate` reports for its search alone. The stock Transformer has the same layers, width and
        vocabulary. It trains for only {PEER_SECONDS} s, so that it writes about as many words; its BLEU is no
        comparison of quality. {racing.METHOD}"""
}
STOCK = "stock Transformer"
# Under Muon a pre-LN Transformer soon writes sentences of the right length, and `gtrans export` makes it a stock one.
PEER = """--arch admin_tiny --residual pre --share-all-embeddings --dropout 0 --criterion fused_probability
    --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --lr-scheduler timed --lr 1e-2 --warmup-updates 40
    --max-tokens 2048 --disable-validation --no-epoch-checkpoints --distributed-world-size 1"""
SIZES = ("layers", "embed_dim", "ffn_embed_dim", "attention_heads")

Translated = tuple[float, list[str]]  # the seconds, and the translations


@cache
def _translator(model: Path) -> Any:
    from gtrans_plugin import Translator

    return Translator(model, cpu=True)


def translate(model: Path, calls: list[list[str]]) -> Translated:
    translator, lines = _translator(model), list[str]()
    return workers.timed(lambda: lines.extend(line for call in calls for line in translator.translate(call))), lines


def seconds_of(work: Callable[[], Translated]) -> float:
    return work()[0]


def prepare(model: Path, folder: Path, lines: int | None) -> Path:
    """Returns a data folder in the model's vocabulary. Its validation set has the sentences to decode singly."""
    splits = {"train": ("train", lines and 100 * lines), "valid": ("val", lines or SINGLY)}
    flags: list[object] = ["--vocab", model, "--destdir", folder / "data"]
    for split, (name, count) in (splits | {"test": ("test_2016_flickr", lines)}).items():
        for language, side in zip(("de", "en"), inputs.sentences(name), strict=True):
            (folder / f"{split}.{language}").write_text("".join(f"{line}\n" for line in side[:count]), "utf-8")
        flags += [f"--{split}pref", folder / split]
    inputs.call("gtrans", "prepare", *inputs.GERMAN_TO_ENGLISH, *flags)
    return folder / "data"


def size_flags(model: Path) -> list[str]:
    """Returns the flags of fairseq-train that give another Transformer the sizes of this model folder."""
    from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint

    ours, flags = model_flags(read_checkpoint(model / "model.pt")), []
    for name in (f"{side}_{size}" for side in ("encoder", "decoder") for size in SIZES):
        flags += [f"--{name.replace('_', '-')}", str(ours[name])]
    return flags


def train_peer(model: Path, data: Path, folder: Path, seconds: float) -> Path:
    """Returns a checkpoint of fairseq's own Transformer, with the sizes of the model."""
    inputs.train(data, folder / "peer", [*PEER.split(), *size_flags(model), "--stop-time-hours", str(seconds / 3600)])
    trained, stock = folder / "peer/checkpoint_last.pt", folder / "stock.pt"
    inputs.call("gtrans", "export", data, "--path", trained, "--format", "fairseq", "--output", stock)
    return stock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(2, 100), default=2, metavar="N")
    parser.add_argument("--tiny", action="store_true", help="with the model of `scarce --tiny`, to see that it works")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    run = RUNS / ("scarce-tiny/multi30k/gtrans-0.1" if args.tiny else "scarce/multi30k/gtrans-10")
    model, folder = run / "model", run.with_name("decoding")
    if not model.is_dir():
        sys.exit(f"error: there is no {model}; `run.sh scarce --systems gtrans --corpora multi30k --again` trains it")
    shutil.rmtree(folder, ignore_errors=True)  # it may be of an earlier model
    folder.mkdir()

    data = prepare(model, folder, 4 if args.tiny else None)
    stock = train_peer(model, data, folder, 1 if args.tiny else PEER_SECONDS)
    ours = {"GTrans v2, torch": model, "GTrans v2, ONNX": folder / "onnx", "GTrans v2, ONNX, `--fast`": folder / "fast"}
    inputs.call("gtrans", "export", model, "--format", "onnx", "--output", folder / "onnx")
    inputs.call(
        "gtrans", "export", model, "--format", "onnx", "--fast", "--shortlist", data, "--output", folder / "fast"
    )

    def peers(split: str, batch_size: int) -> dict[str, Callable[[], Translated]]:
        lines = inputs.lines_of(folder / f"{split}.de")
        calls = [lines] if batch_size > 1 else [[line] for line in lines]
        # The limit on length is that of our model folders, so that neither side's search may run on for longer.
        flags = f"--gen-subset {split} --batch-size {batch_size} --beam 5 --max-len-a 1.5 --max-len-b 20 --cpu".split()
        generate = partial(workers.fairseq_translations, str(data), "--path", str(stock), *flags)
        return {STOCK: generate} | {name: partial(translate, path, calls) for name, path in ours.items()}

    batched, singly = peers("test", 64), peers("valid", 1)
    with racing.own_processes(batched) as pools:
        written = {name: pools[name].submit(work).result()[1] for name, work in batched.items()}  # the warm-up
        races = [
            racing.take_turns(
                pools, {name: partial(seconds_of, work) for name, work in works.items()}, args.rounds, warm_up
            )
            for works, warm_up in ((batched, 0), (singly, 1))
        ]
    references, rows = inputs.lines_of(folder / "test.en"), racing.speed_rows(*races)
    for row, lines in zip(rows, written.values(), strict=True):
        row += [f"{corpus_bleu(lines, [references]).score:.2f}", f"{sum(len(line.split()) for line in lines):,}"]
    header = ["Decoder", "64 at a time", "Singly", "BLEU", "Words written"]
    Store.of(__file__, TABLES, rehearsal=args.tiny).record("decoding", header, rows)


if __name__ == "__main__":
    main()
