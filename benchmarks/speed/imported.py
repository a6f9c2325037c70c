"""t5-small after `gtrans import`, against transformers and CTranslate2: text in, text out."""

import argparse
import time
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from .. import inputs
from ..paths import RUNS, public_corpus
from ..random_translators import FAMILIES, Original
from ..store import Store, this_machine
from . import racing

TABLES = {
    "imported speed": f"""`google-t5/t5-small` translates 64 evenly spread lines of newstest2014 into German, with a
        beam of 4, in batches of 32 lines of like length, and without our checks. `--fast` has no shortlist here.
        {racing.METHOD}"""
}
MODEL, PROMPT = "google-t5/t5-small", str(FAMILIES["t5"][1])
FOLDER = RUNS / "importing"
BEAM, LIMIT, BATCH = 4, 298, 32

Translate = Callable[[list[str]], list[str]]


def _transformers() -> Translate:
    return partial(Original("t5", MODEL).translate, beam=BEAM, limit=LIMIT, batch_size=BATCH)


def _ctranslate2(compute_type: str) -> Translate:
    import ctranslate2
    import sentencepiece
    from transformers.utils import cached_file

    subwords = sentencepiece.SentencePieceProcessor(model_file=cached_file(MODEL, "spiece.model"))
    threads = torch.get_num_threads()
    engine = ctranslate2.Translator(str(FOLDER / "ctranslate2"), compute_type=compute_type, intra_threads=threads)

    def translate(lines: list[str]) -> list[str]:
        sources = [[*subwords.encode(PROMPT + line, out_type=str), "</s>"] for line in lines]
        results = engine.translate_batch(sources, beam_size=BEAM, max_batch_size=BATCH, max_decoding_length=LIMIT)
        return [subwords.decode_pieces(result.hypotheses[0]) for result in results]

    return translate


def _ours(name: str) -> Translate:
    from gtrans_plugin import Translator

    rules: dict[str, Any] = dict.fromkeys(["checks", "split_sentences", "copy_spans"], False)
    return Translator(
        FOLDER / name, beam=BEAM, batch_size=BATCH, max_len_a=0, max_len_b=LIMIT, cpu=True, **rules
    ).translate


PEERS: dict[str, Callable[[], Translate]] = {
    "transformers": _transformers,
    "ours under torch": partial(_ours, "t5-small-en-de"),
    "CTranslate2, fp32": partial(_ctranslate2, "float32"),
    "ours under ONNX": partial(_ours, "onnx"),
    "CTranslate2, int8": partial(_ctranslate2, "int8"),
    "ours under ONNX, `--fast`": partial(_ours, "onnx-fast"),
}
_last: list[str] = []  # the translations of this process's last round


@cache
def _opened(name: str) -> Translate:
    return PEERS[name]()


def seconds(name: str, lines: list[str]) -> float:
    translate, start = _opened(name), time.perf_counter()
    _last[:] = translate(lines)
    return time.perf_counter() - start


def last_translations() -> list[str]:
    return [" ".join(line.split()) for line in _last]


def prepare() -> None:
    ours = FOLDER / "t5-small-en-de"
    commands: dict[Path, tuple[object, ...]] = {
        ours: ("gtrans", "import", MODEL, "--target-lang", "de", "--output"),
        FOLDER / "onnx": ("gtrans", "export", ours, "--format", "onnx", "--output"),
        FOLDER / "onnx-fast": ("gtrans", "export", ours, "--format", "onnx", "--fast", "--output"),
        FOLDER / "ctranslate2": ("ct2-transformers-converter", "--model", MODEL, "--output_dir"),
    }
    for folder, command in commands.items():
        if not folder.exists():
            inputs.call(*command, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepare", action="store_true", help="only convert the model, which needs no quiet machine")
    parser.add_argument("--rounds", type=int, default=3, help="at least 2 (default: 3)")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal on two lines, which records nothing")
    args = parser.parse_args()
    prepare()
    if args.prepare:
        return
    every, count = inputs.lines_of(public_corpus("newstest2014") / "newstest2014.en"), 2 if args.tiny else 64
    lines = every[:: len(every) // count][:count]
    with racing.own_processes(PEERS) as pools:
        for name, pool in pools.items():  # a short warm-up: a whole round would take a quarter of the time
            pool.submit(seconds, name, lines[:4]).result()
        times = racing.take_turns(pools, {name: partial(seconds, name, lines) for name in PEERS}, args.rounds, 0)
        found = {name: pool.submit(last_translations).result() for name, pool in pools.items()}
    rows = [
        [
            *row,
            f"{sum(one == other for one, other in zip(found[row[0]], found['transformers'], strict=True))} of {count}",
        ]
        for row in racing.speed_rows(times)
    ]
    versions = ", ".join(f"{name} {version(name)}" for name in ("transformers", "ctranslate2", "onnxruntime"))
    header = ["Engine", "Speed", "Lines equal to transformers'"]
    store = Store.of(__file__, TABLES, rehearsal=args.tiny)
    print(store.put_table("imported speed", header, rows, f"{this_machine()}, {versions}").markdown())


if __name__ == "__main__":
    main()
