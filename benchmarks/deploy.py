"""The ONNX export beside stock fairseq and CTranslate2: BLEU, speed, and the time to a first translation."""

import argparse
import functools
import itertools
import json
import logging
import os
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
import workers
import workloads
from sacrebleu import corpus_bleu
from speed import Peers, decoding_peers, race
from tables import print_table
from workloads import Workload

BLEU_BOUND = 0.3
PARTS = ("quality", "tiny", "base", "start")


def exported(work: Workload, kind: str) -> Path:
    folder = work.folder / f"onnx-{kind}"
    if not folder.exists():
        flags = ["--format", "onnx", "--output", str(folder), *["--fast"] * (kind == "fast")]
        subprocess.run(["gtrans", "export", work.data, "--path", work.gtrans, *flags], check=True, capture_output=True)
    return folder


def write_vocabulary_map(work: Workload) -> None:
    """CTranslate2 gets the same shortlist as ours."""
    from gtrans_plugin.corpus.shortlist import learn_shortlist
    from gtrans_plugin.store.vocabulary import load_dictionary

    words = load_dictionary(work.data, "de")
    always, by_source = learn_shortlist(work.data, [("de", "en")], words, words)
    rows = [("", always), *zip(words.symbols, by_source, strict=True)]
    lines = (f"{word}\t{' '.join(words[index] for index in set(own.tolist()))}\n" for word, own in rows)
    (work.engine / "vmap.txt").write_text("".join(lines), "utf-8")


@functools.cache
def _ours(model: tuple[Path, ...], forced: bool, **options: Any) -> Any:
    from gtrans_plugin import Translator

    translator = Translator(
        *model, split_sentences=False, max_len_b=workers.FORCED_LENGTH if forced else None, **options
    )
    if forced and model[1:]:
        translator.generator.min_len = workers.FORCED_LENGTH
    elif forced:
        translator.options["min_length"] = np.array([workers.FORCED_LENGTH])
    return translator


def time_ours(model: tuple[Path, ...], lines: list[str], batch_size: int, forced: bool, **options: Any) -> float:
    """From ids to ids, as the peers are timed. A single sentence is a call of its own."""
    engine = _ours(model, forced, **options).engine
    ids = engine.source.encode(lines)
    calls = [ids] if batch_size > 1 else [[one] for one in ids]
    return workers.timed(lambda: [list(engine.search(call, batch_size)) for call in calls])


@functools.cache
def _ctranslate2(folder: Path, compute_type: str, **threads: int) -> Any:
    import ctranslate2

    return ctranslate2.Translator(str(folder), compute_type=compute_type, **threads)


def fastest_threads(sentences: int, batch_size: int, compute_type: str) -> dict[str, int]:
    """CTranslate2's threads take a batch each if there are several. One sentence in int8 is slower on two than one."""
    if sentences > batch_size > 1:
        return {"inter_threads": torch.get_num_threads(), "intra_threads": 1}
    return {"intra_threads": 1 if batch_size == 1 and compute_type == "int8" else torch.get_num_threads()}


def run_ctranslate2(
    work: Workload, lines: list[str], batch_size: int, compute_type: str, **options: Any
) -> tuple[float, list[str]]:
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(work.data / "sentencepiece.bpe.model"))
    sources, results = subwords.encode(lines, out_type=str), list[Any]()
    engine = _ctranslate2(work.engine, compute_type, **fastest_threads(len(lines), batch_size, compute_type))
    if work.forced:  # fairseq takes one more step than its limit, for the end of the sentence
        options |= dict.fromkeys(["min_decoding_length", "max_decoding_length"], workers.FORCED_LENGTH + 1)
    translate = partial(engine.translate_batch, beam_size=5, max_batch_size=batch_size, **options)
    calls = [sources] if batch_size > 1 else [[one] for one in sources]
    seconds = workers.timed(lambda: results.extend(one for call in calls for one in translate(call)))
    return seconds, [subwords.decode(result.hypotheses[0]) for result in results]


def time_ctranslate2(*arguments: Any, **options: Any) -> float:
    return run_ctranslate2(*arguments, **options)[0]


def corpus(runs: Path, split: str) -> tuple[list[str], list[str]]:
    sources, references = (
        (runs / f"multi30k/text/{split}.{side}").read_text("utf-8").splitlines() for side in ("de", "en")
    )
    return sources, references


def bleu(translations: list[str], references: list[str]) -> float:
    return corpus_bleu(translations, [references]).score


def tune_ctranslate2(runs: Path) -> dict[str, Any]:
    """Its fastest settings that stay within the bound on the validation set. `patience` is its earlier stop."""
    work, (sources, references) = workloads.tiny(runs), corpus(runs, "val")
    if not (chosen := work.folder / "ctranslate2.json").exists():
        write_vocabulary_map(work)
        tried = []
        for kind, has_map, patience in [
            ("float32", False, 1),
            *itertools.product(["int8"], [False, True], [1, 0.8, 0.6]),
        ]:
            options: dict[str, Any] = {"compute_type": kind, "use_vmap": has_map, "patience": patience}
            seconds, translations = run_ctranslate2(work, sources, 64, **options)
            tried.append((seconds, bleu(translations, references), options))
        print_table(
            ["CTranslate2", "Seconds", "Validation BLEU"], [[str(c), f"{a:.2f}", f"{b:.2f}"] for a, b, c in tried]
        )
        best = min((one for one in tried if one[1] >= tried[0][1] - BLEU_BOUND), key=lambda one: one[0])
        chosen.write_text(json.dumps(best[2]))
    return json.loads(chosen.read_text())


def our_ways(work: Workload) -> dict[str, tuple[tuple[Path, ...], dict[str, Any]]]:
    in_torch = (work.data, work.gtrans)
    return {
        "GTrans, torch": (in_torch, {}),
        "GTrans, torch, `--early-stop --shortlist`": (in_torch, {"early_stop": True, "shortlist": work.data}),
        "GTrans, ONNX": ((exported(work, "exact"),), {}),
        "GTrans, ONNX, `--fast`": ((exported(work, "fast"),), {}),
    }


def quality(runs: Path) -> None:
    work, tuned = workloads.tiny(runs), tune_ctranslate2(runs)
    splits = [corpus(runs, split) for split in ("val", "test_2016_flickr")]
    systems = {
        name: [_ours(model, False, **options).translate(sources) for sources, _ in splits]
        for name, (model, options) in our_ways(work).items()
    }
    for name, options in (("stock, CTranslate2", {"compute_type": "float32"}), (f"the same, {tuned}", tuned)):
        systems[name] = [run_ctranslate2(work, sources, 64, **options)[1] for sources, _ in splits]
    rows = []
    for name, found in systems.items():
        same = sum(ours == other for ours, other in zip(systems["GTrans, torch"][1], found[1], strict=True))
        rows.append(
            [name, *(f"{bleu(own, split[1]):.2f}" for own, split in zip(found, splits, strict=True)), str(same)]
        )
    print_table(["Decoder", "Validation BLEU", "Test BLEU", "Test lines as torch's GTrans has them"], rows)


def peers(work: Workload, batch_size: int, tuned: dict[str, Any]) -> Peers:
    lines = work.lines("test" if batch_size > 1 else "valid")
    found = {"stock Transformer": decoding_peers(work, batch_size, ["--cpu"], "cpu")["stock Transformer"]}
    found["CTranslate2"] = partial(time_ctranslate2, work, lines, batch_size, "float32")
    found["CTranslate2, tuned"] = partial(time_ctranslate2, work, lines, batch_size, **tuned)
    for name, (model, options) in our_ways(work).items():
        found[name] = partial(time_ours, model, lines, batch_size, work.forced, cpu=True, **options)
    return found


def first_translation(folder: Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(["gtrans", "translate", folder], input=b"Ein Hund rennt.\n", check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--batch-sizes", nargs="+", type=int, choices=[64, 1], default=[64, 1])
    parser.add_argument("--rounds", type=int, choices=range(2, 100), default=3, metavar="N")
    args = parser.parse_args()
    if "base" in args.parts and "GTRANS_DATA" not in os.environ:
        parser.error("the base part reads $GTRANS_DATA/newstest2014; set it, or use --parts")
    logging.disable(logging.WARNING)
    print(f"{torch.get_num_threads()} threads\n")
    for part in args.parts:
        work = (
            workloads.base(args.runs, Path(os.environ["GTRANS_DATA"])) if part == "base" else workloads.tiny(args.runs)
        )
        if part == "quality":
            quality(args.runs)
        elif part == "start":
            rows = [[kind, f"{first_translation(exported(work, kind)):.2f}"] for kind in ("exact", "fast")]
            print_table(["`gtrans translate` of one line", "Seconds"], rows)
        else:
            write_vocabulary_map(work)
            # An untrained model has no BLEU to keep, so there CTranslate2 gets all that it has.
            tuned = {"compute_type": "int8", "use_vmap": True} if work.forced else tune_ctranslate2(args.runs)
            for batch_size in args.batch_sizes:
                race(f"{part}, {batch_size} at a time", peers(work, batch_size, tuned), args.rounds, warm_up=1)


if __name__ == "__main__":
    main()
