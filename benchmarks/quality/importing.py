"""Imported translators against transformers: the same ids, log-probabilities and translations, and the same BLEU.

Each of the --parts can be run alone and beside other work, and goes on where it was stopped.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import eq
from pathlib import Path
from typing import Any

import torch
from sacrebleu.metrics import BLEU

from gtrans_plugin import Translator
from gtrans_plugin.importers.vocabulary import is_unused, spelled
from gtrans_plugin.inference.torch_engine import TorchEngine
from gtrans_plugin.text.lines import read_lines, tidy

from .. import inputs
from ..paths import RUNS, public_corpus
from ..random_translators import Original, bart_sizes, make
from ..store import Store

TABLES = {
    "imported translators": """Token ids are compared on NTREX's lines in English, German, French, Chinese and Persian;
        Marian's source model reads the English ones and its target model the others. The difference is the largest in
        the log-probability of any word, over 4 English-German pairs. The greedy translations are of 8 lines, up to 30
        tokens each. A model with random weights has its family's published sizes and files, and 8,000 subwords that
        are learned from NTREX. MADLAD-400's has 2 of the 32 layers on each side, and a row for each subword only.
        Memory is the peak of `gtrans import`, with the files that it maps.""",
    "imported BLEU": """`google-t5/t5-small` translates newstest2014 from English to German, with a beam of 1. The
        score is sacreBLEU's default. Without checks, each line goes to the model as it is.""",
}
T5_SMALL = "google-t5/t5-small"
LARGE = bart_sizes(12, 1024, 4096, 16)
# Each model's family, and its sizes if its weights are random.
MODELS: dict[str, tuple[str, dict[str, Any] | None]] = {
    T5_SMALL: ("t5", None),
    "google/flan-t5-small": ("t5", None),
    "OPUS-MT": ("marian", bart_sizes(6, 512, 2048, 8) | {"vocab_size": 58_101}),
    "M2M-100 418M": ("m2m-100", LARGE | {"vocab_size": 128_112}),
    "NLLB 600M": ("nllb", LARGE | {"vocab_size": 256_206}),
    "mBART-50": ("mbart-50", LARGE | {"vocab_size": 250_054}),
    "MADLAD-400 3B": ("madlad", {"d_model": 1024, "d_kv": 128, "d_ff": 8192, "num_heads": 16, "num_layers": 2}),
}
AS_IT_IS: dict[str, Any] = {"checks": False, "split_sentences": False, "copy_spans": False}
SYSTEMS = {"peer": "transformers", "ours": "`gtrans translate` without checks", "checked": "`gtrans translate`"}
BEAM, LIMIT, BATCH, CHUNK = 1, 298, 32, 256


def ntrex(name: str) -> tuple[str, ...]:
    return tuple(map(tidy, read_lines(public_corpus("ntrex") / f"newstest2019-{name}.txt.gz")))


def open_ours(folder: Path, limit: int) -> TorchEngine:
    engine = Translator(
        folder, source_lang="en", target_lang="de", beam=1, max_len_a=0, max_len_b=limit, cpu=True
    ).engine
    assert isinstance(engine, TorchEngine)
    return engine


def same_ids(original: Original, ours: TorchEngine, lines: Sequence[str], is_target: bool) -> list[bool]:
    codec = ours.target if is_target else ours.source
    own = ([codec.dictionary[index] for index in row] for row in codec.encode(list(lines)))
    return [one == other for one, other in zip(own, original.tokens(lines, is_target), strict=True)]


@torch.no_grad()
def difference(original: Original, ours: TorchEngine, source: str, target: str) -> float:
    """Gives the largest in a log-probability, over the tokens that both have by name but `<s>` and `<pad>`."""
    theirs, indices = original.tokenizer.get_vocab(), ours.target.dictionary.indices
    shared = [token for token in theirs if indices.get(token, 0) > 1]
    prefix = torch.tensor(ours.target.encode([target])).roll(1, dims=1)
    found = ours.models[0](torch.tensor(ours.source.encode([source])), None, prefix)[0][0].log_softmax(1)
    expected = original.log_probs(source, target)[:, [theirs[token] for token in shared]]
    return float((found[:, [indices[token] for token in shared]] - expected).abs().max())


def same_greedy(original: Original, ours: TorchEngine, lines: Sequence[str], limit: int) -> list[bool]:
    """Compares tokens. Our search never writes its padding, so transformers is kept from the row that became that."""
    tokenizer, dictionary = original.tokenizer, ours.target.dictionary
    sources = ours.source.encode(list(lines))
    (found,) = ours.search(sources, [sorted(range(len(lines)), key=lambda place: len(sources[place]))])
    names, padding = {index: token for token, index in tokenizer.get_vocab().items()}, tokenizer.pad_token_id
    names |= {index: token for token, index in getattr(tokenizer, "lang_token_to_id", {}).items()}
    if original.start == [padding] and not ours.models[0].config.output_bias:  # T5 starts from its own
        names[padding], padding = "<s>", original.model.config.vocab_size - 1
    expected = original.generate(lines, 1, limit, suppress_tokens=[padding]).tolist()
    return [
        [spelled(names[index]) if index in names else None for index in row[: row.index(tokenizer.eos_token_id) + 1]]
        == [None if is_unused(dictionary[index]) else dictionary[index] for index in found[place][0][0]]
        for place, row in enumerate(expected)
    ]


def import_gigabytes(location: Path | str, folder: Path) -> float:
    """A small process starts the command, since a child's peak begins at its parent's size."""
    watch = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )
    command = [sys.executable, "-c", watch, "gtrans", "import", str(location), "--output", str(folder), "--overwrite"]
    peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
    return round(peak * (1 if sys.platform == "darwin" else 1024) / 1e9, 1)


def measure_parity(name: str) -> dict[str, Any]:
    family, sizes = MODELS[name]
    english, german = ntrex("src.eng"), ntrex("ref.deu")
    others = (*german, *ntrex("ref.fra"), *ntrex("ref.zho-CN"), *ntrex("ref.fas"))
    folder = RUNS / "importing" / f"scratch-{os.getpid()}"
    location = name if sizes is None else folder / "original"
    try:
        if sizes is not None:
            make(family, Path(location), english, others, 8000, sizes)
        gigabytes = import_gigabytes(location, folder / "ours")
        original, ours = Original(family, location), open_ours(folder / "ours", 30)
        ids = same_ids(original, ours, english, False) + same_ids(original, ours, others, True)
        return {
            "ids": [sum(ids), len(ids)],
            "difference": max(difference(original, ours, english[at], german[at]) for at in range(4)),
            "greedy": [sum(same_greedy(original, ours, english[:8], 30)), 8],
            "gigabytes": gigabytes,
        }
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def record_parity(store: Store, names: Sequence[str]) -> None:
    for name in names:
        store.measured(name, partial(measure_parity, name))
    rows = [
        [
            f"`{name}`" if sizes is None else f"{name}, random weights",
            "{:,} of {:,}".format(*found["ids"]),
            f"{found['difference']:.1e}",
            "{} of {}".format(*found["greedy"]),
            f"{found['gigabytes']} GB",
        ]
        for name, (_, sizes) in MODELS.items()
        if (found := store.get(name))
    ]
    header = ["Model", "Lines with equal ids", "Log-probabilities", "Equal greedy translations", "Memory"]
    store.record("imported translators", header, rows)


def imported_t5() -> Path:
    if not (folder := RUNS / "importing/t5-small-en-de").exists():
        inputs.call("gtrans", "import", T5_SMALL, "--target-lang", "de", "--output", folder)
    return folder


@cache
def system(part: str) -> Callable[[list[str]], list[str]]:
    if part == "peer":
        return partial(Original("t5", T5_SMALL).translate, beam=BEAM, limit=LIMIT, batch_size=BATCH)
    options: dict[str, Any] = AS_IT_IS | {"max_len_a": 0, "max_len_b": LIMIT} if part == "ours" else {}
    return Translator(imported_t5(), beam=BEAM, **options).translate


def translations(part: str, sources: Sequence[str], translates: bool) -> list[str] | None:
    """Translates lines of like length together, and keeps each such chunk. None if one is missing."""
    order = sorted(range(len(sources)), key=lambda place: len(sources[place]))
    found: dict[int, str] = {}
    for start in range(0, len(order), CHUNK):
        path, places = RUNS / f"importing/{part}-{start}-of-{len(order)}.json", order[start : start + CHUNK]
        if not path.exists():
            if not translates:
                return None
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_text(json.dumps(system(part)([sources[place] for place in places])))
            path.with_suffix(".partial").replace(path)
            print(f"{part}: {start + len(places):,} of {len(order):,} lines", file=sys.stderr)
        found |= zip(places, json.loads(path.read_text()), strict=True)
    return [found[place] for place in range(len(sources))]


def record_bleu(store: Store, parts: Sequence[str], lines: int | None) -> None:
    files = (public_corpus("newstest2014") / f"newstest2014.{language}" for language in ("en", "de"))
    sources, references = (list(read_lines(path))[:lines] for path in files)
    for part in parts:
        translations(part, sources, translates=True)
    found = {part: own for part in SYSTEMS if (own := translations(part, sources, translates=False))}
    if "peer" in found:
        rows = [
            [
                SYSTEMS[part],
                f"{BLEU().corpus_score(own, [references]).score:.2f}",
                f"{sum(map(eq, map(tidy, own), map(tidy, found['peer']))):,} of {len(own):,}",
            ]
            for part, own in found.items()
        ]
        store.record("imported BLEU", ["Decoder", "BLEU", "Lines equal to transformers'"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["parity", *SYSTEMS], default=["parity", *SYSTEMS])
    parser.add_argument("--models", nargs="+", choices=MODELS, help="those to compare under parity (default: all)")
    parser.add_argument("--again", action="store_true", help="measure parity again")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal on a few lines, which records nothing")
    args = parser.parse_args()
    store = Store.of(__file__, TABLES, args.again, args.tiny)
    if "parity" in args.parts:
        record_parity(store, args.models or ([T5_SMALL] if args.tiny else list(MODELS)))
    if parts := [part for part in args.parts if part in SYSTEMS]:
        record_bleu(store, parts, 6 if args.tiny else None)


if __name__ == "__main__":
    main()
