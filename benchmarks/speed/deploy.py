"""The ONNX export of the paper's form beside stock fairseq and CTranslate2: BLEU, speed, and the time to start."""

import argparse
import functools
import itertools
import logging
import os
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from sacrebleu import corpus_bleu

from .. import inputs
from ..store import Store
from . import workers, workloads
from .racing import METHOD, Peers, race, speed_rows
from .workloads import BATCH_SIZES, Workload

BLEU_BOUND = 0.3
PARTS = ("quality", "tiny", "base", "start")
THREADS = {1: "one thread", 2: "two"}
_TUNED = "Tuned CTranslate2 has int8, and our shortlist as its vocabulary map."
_FASTEST = f"Its beam patience is the fastest setting that loses under {BLEU_BOUND} BLEU on the validation set."
_CELLS = f"Each cell gives the figure for {', then for '.join(THREADS.values())}. {METHOD}"
TABLES = {
    "deploy-quality": f"""The tiny models have had 4 epochs of Multi30k de-en. GTrans is the paper's form. {_TUNED}
        {_FASTEST}""",
    "deploy-tiny": f"{workloads.TINY_METHOD} {_TUNED} {_FASTEST} {_CELLS}",
    "deploy-base": f"{workloads.BASE_METHOD} {_TUNED} Nothing stops early. {_CELLS}",
    "deploy-start": "The whole command is timed with the tiny export, as the median of five runs.",
}


def write_vocabulary_map(work: Workload, languages: tuple[str, str] = ("de", "en")) -> None:
    """CTranslate2 gets the same shortlist as ours."""
    from gtrans_plugin.corpus.shortlist import learn_shortlist
    from gtrans_plugin.store.vocabulary import load_dictionary

    words = load_dictionary(work.data, languages[0])
    always, by_source = learn_shortlist(work.data, [languages], words, words)
    rows = [("", always), *zip(words.symbols, by_source, strict=True)]
    lines = (f"{word}\t{' '.join(words[index] for index in set(own.tolist()))}\n" for word, own in rows)
    (work.engine / "vmap.txt").write_text("".join(lines), "utf-8")


@functools.cache
def _ctranslate2(folder: Path, compute_type: str, **threads: int) -> Any:
    import ctranslate2

    usable = torch.get_num_threads()
    engine = ctranslate2.Translator(str(folder), compute_type=compute_type, **threads)
    torch.set_num_threads(usable)  # it has set OpenMP's count, from which the next call takes its threads
    return engine


def fastest_threads(sentences: int, batch_size: int, compute_type: str) -> dict[str, int]:
    """CTranslate2's threads take a batch each if there are several. One sentence in int8 is slower on two than one."""
    if sentences > batch_size > 1:
        return {"inter_threads": torch.get_num_threads(), "intra_threads": 1}
    return {"intra_threads": 1 if batch_size == 1 and compute_type == "int8" else torch.get_num_threads()}


def run_ctranslate2(
    work: Workload, lines: list[str], batch_size: int, compute_type: str, beam_size: int = 5, **options: Any
) -> tuple[float, list[str]]:
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(work.data / "sentencepiece.bpe.model"))
    sources, results = subwords.encode(lines, out_type=str), list[Any]()
    engine = _ctranslate2(work.engine, compute_type, **fastest_threads(len(lines), batch_size, compute_type))
    if work.forced:  # fairseq takes one more step than its limit, for the end of the sentence
        options |= dict.fromkeys(["min_decoding_length", "max_decoding_length"], workers.FORCED_LENGTH + 1)
    translate = partial(engine.translate_batch, beam_size=beam_size, max_batch_size=batch_size, **options)
    calls = [sources] if batch_size > 1 else [[one] for one in sources]
    seconds = workers.timed(lambda: results.extend(one for call in calls for one in translate(call)))
    return seconds, [subwords.decode(result.hypotheses[0]) for result in results]


def time_ctranslate2(*arguments: Any, **options: Any) -> float:
    return run_ctranslate2(*arguments, **options)[0]


def bleu(translations: list[str], references: list[str]) -> float:
    return corpus_bleu(translations, [references]).score


@functools.cache
def tune_ctranslate2() -> dict[str, Any]:
    write_vocabulary_map(work := workloads.tiny())
    return fastest_settings(work, *inputs.sentences("val"))


def fastest_settings(work: Workload, sources: list[str], references: list[str], **fixed: Any) -> dict[str, Any]:
    """Returns CTranslate2's fastest settings within the bound on these pairs. `patience` is its earlier stop."""
    tried = []
    for kind, has_map, patience in [("float32", False, 1), *itertools.product(["int8"], [False, True], [1, 0.8, 0.6])]:
        options: dict[str, Any] = {"compute_type": kind, "use_vmap": has_map, "patience": patience, **fixed}
        seconds, translations = run_ctranslate2(work, sources, 64, **options)
        tried.append((seconds, bleu(translations, references), options))
    best = min((one for one in tried if one[1] >= tried[0][1] - BLEU_BOUND), key=lambda one: one[0])
    print(f"Tuned CTranslate2 has {best[2]}\n")
    return best[2]


def our_ways(work: Workload) -> dict[str, tuple[tuple[Path, ...], dict[str, Any]]]:
    in_torch = (work.data, work.gtrans)
    return {
        "GTrans, torch": (in_torch, {}),
        "GTrans, torch, `--early-stop --shortlist`": (in_torch, {"early_stop": True, "shortlist": work.data}),
        "GTrans, ONNX": ((work.exported(is_fast=False),), {}),
        "GTrans, ONNX, `--fast`": ((work.exported(is_fast=True),), {}),
    }


def quality_rows() -> list[list[str]]:
    work, tuned = workloads.tiny(), tune_ctranslate2()
    splits = [inputs.sentences(split) for split in ("val", "test_2016_flickr")]
    systems = {
        name: [workers.translator(model, False, **options).translate(sources) for sources, _ in splits]
        for name, (model, options) in our_ways(work).items()
    }
    for name, options in (("CTranslate2, stock weights", {"compute_type": "float32"}), ("CTranslate2, tuned", tuned)):
        systems[name] = [run_ctranslate2(work, sources, 64, **options)[1] for sources, _ in splits]
    rows = []
    for name, found in systems.items():
        same = sum(ours == other for ours, other in zip(systems["GTrans, torch"][1], found[1], strict=True))
        scores = [f"{bleu(own, split[1]):.2f}" for own, split in zip(found, splits, strict=True)]
        rows.append([name, *scores, f"{same:,}" if name.startswith("GTrans") and name != "GTrans, torch" else ""])
    return rows


def peers(work: Workload, batch_size: int, tuned: dict[str, Any]) -> Peers:
    lines, stock = work.lines_for(batch_size), [*work.generation_flags(batch_size), "--cpu", "--path", str(work.stock)]
    found: Peers = {
        "stock Transformer": partial(workers.fairseq_generate, *stock),
        "CTranslate2, stock weights": partial(time_ctranslate2, work, lines, batch_size, "float32"),
        "CTranslate2, tuned": partial(time_ctranslate2, work, lines, batch_size, **tuned),
    }
    for name, (model, options) in list(our_ways(work).items())[1:]:  # the speed benchmark has plain torch
        found[name] = partial(workers.search, model, lines, batch_size, work.forced, cpu=True, **options)
    return found


def race_rows(work: Workload, rounds: int) -> list[list[str]]:
    write_vocabulary_map(work)
    # An untrained model has no BLEU to keep, so there CTranslate2 gets all that it has.
    tuned = {"compute_type": "int8", "use_vmap": True} if work.forced else tune_ctranslate2()
    by_threads = []
    for threads in THREADS:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # for the peers' processes
        by_threads.append(speed_rows(*(race(peers(work, size, tuned), rounds) for size in BATCH_SIZES.values())))
    return [
        [one[0], *map(" / ".join, zip(one[1:], two[1:], strict=True))] for one, two in zip(*by_threads, strict=True)
    ]


def first_translation(folder: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(["gtrans", "translate", folder], input=b"Ein Hund rennt.\n", check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, choices=range(2, 100), default=3, metavar="N")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    store = Store.of(__file__, TABLES)
    for part in args.parts:
        work = workloads.base() if part == "base" else workloads.tiny()
        if part == "quality":
            header, rows = (
                ["Tiny", "Validation BLEU", "Test BLEU", "Test lines of 1,000 that equal torch's"],
                quality_rows(),
            )
        elif part == "start":
            header = ["Command", "Seconds"]
            rows = [["`gtrans translate` of one line", f"{first_translation(work.exported(is_fast=False)):.2f}"]]
        else:
            header, rows = [part.title(), *BATCH_SIZES], race_rows(work, args.rounds)
        store.record(f"deploy-{part}", header, rows)


if __name__ == "__main__":
    main()
