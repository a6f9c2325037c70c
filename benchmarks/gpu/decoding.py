"""Decoding as users run it: stock `fairseq-generate`, and a model folder of GTrans v2 under torch and under ONNX."""

import importlib.util
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from .. import inputs
from ..speed import workers, workloads
from ..speed.racing import METHOD, Peers, Times, own_processes, take_turns
from ..speed.workloads import OURS
from .report import Report, Results, Rows, among
from .speed import NARROW, speed, speed_cells

TABLES = {
    "gpu-decoding": f"""Untrained base models with 32,000 words decode newstest2014's sentences of median length at
        beam 5, each forced to 30 tokens: 512 in batches, and 4 singly. torch computes in fp16. Stock fairseq is
        timed by what `fairseq-generate` reports, in batches of 64 and of 512. Ours is timed from ids to ids, in the
        batches that it takes by default. {METHOD}"""
}
STOCK, TORCH, ONNX = "stock Transformer", "GTrans v2, torch", "GTrans v2, ONNX"
WAYS = {"torch": TORCH, "onnx": ONNX}
ONE_UPDATE = """-s de -t en --share-all-embeddings --optimizer sgd --lr 1e-6 --batch-size 8 --max-update 1
    --disable-validation --distributed-world-size 1 --num-workers 0"""
STOCK_BATCHES = (64, 512)  # the better one is the baseline
COPIES, ROUNDS = 8, 3  # of the workload's 64 sentences


def choose(only: list[str]) -> list[str]:
    return among(WAYS, only)


def search(model: tuple[Path, ...], lines: list[str], is_singly: bool, **settings: Any) -> float:
    """Times a forced search in the translator's own batches."""
    searcher = workers.translator(model, True, **settings).lines.search
    calls = [[line] for line in lines] if is_singly else [lines]
    found: list[Any] = []
    seconds = workers.timed(lambda: found.extend(batch for call in calls for batch in searcher(call)))
    lengths = {len(one.hypotheses[0][0]) - 1 for batch in found for one in batch.values()}
    if lengths != {workers.FORCED_LENGTH}:
        raise RuntimeError(f"the translations have {sorted(lengths)} tokens, not {workers.FORCED_LENGTH}")
    return seconds


def provider(folder: Path) -> str:
    return workers.translator((folder,), True).engine.session.get_providers()[0]


def stock_search(work: workloads.Workload, path: Path, is_singly: bool, *more: str) -> float:
    flags = [*work.generation_flags(1 if is_singly else 2), "--path", str(path), *more]
    sizes = (1,) if is_singly else STOCK_BATCHES
    return min(workers.fairseq_generate(*flags, "--batch-size", str(size)) for size in sizes)


def tabulate(results: Results) -> Rows:
    rows: list[list[object]] = [
        [name, one.get("runs on", ""), *speed_cells(one.get("batches")), *speed_cells(one.get("singly"))]
        for name, one in results.items()
    ]
    return ["Decoder", "Runs on", "Batches, tokens/s", "Speed", "Singly, tokens/s", "Speed"], rows


def measure(report: Report, folder: Path, ways: list[str]) -> None:
    base, folder, is_small = workloads.base_data(), folder / "decoding", report.rehearsal
    shutil.rmtree(folder, ignore_errors=True)
    work = workloads.Workload(folder, folder / "stock/checkpoint_last.pt", folder / "v2/checkpoint_last.pt", True)
    lines = {"test": base.lines("test") * COPIES, "valid": base.lines("valid")}
    lines = {split: sentences[:2] for split, sentences in lines.items()} if is_small else lines
    work.prepare(base.folder / "test", ["--vocab", base.data, "--keep-overlap"], lines)
    flags = ONE_UPDATE.split() + (NARROW.split() if is_small else [])
    for path, model in ((work.stock, ["--arch", "transformer"]), (work.gtrans, [*OURS, "--arch", "gtrans_v2_base"])):
        inputs.call("fairseq-train", work.data, *model, *flags, "--save-dir", path.parent)

    def peer(name: str, split: str) -> Any:
        if name == STOCK:
            return partial(stock_search, work, work.stock, split == "valid", *([] if is_small else ["--fp16"]))
        if name == TORCH:
            return partial(search, (work.data, work.gtrans), lines[split], split == "valid", fp16=not is_small)
        return partial(search, (work.exported(is_fast=False),), lines[split], split == "valid")

    with own_processes([STOCK, *WAYS.values()]) as pools:
        for name in (WAYS[way] for way in ways):  # one at a time, so that a failure or a cut spares the earlier ones
            print(f"Timing {name}", file=sys.stderr)
            if name == ONNX and not all(map(importlib.util.find_spec, ["onnx", "onnxruntime"])):
                report.add(name, {"runs on": "nothing: the `onnx` extra is not installed"})
                continue
            try:
                for kind, split in (("batches", "test"), ("singly", "valid")):
                    peers: Peers = {one: peer(one, split) for one in (STOCK, name)}
                    times: Times = take_turns(pools, peers, 2 if is_small else ROUNDS, warm_up=1)
                    for one in peers:
                        report.add(one, {kind: speed(times, one, len(lines[split]) * workers.FORCED_LENGTH)})
                if name == ONNX:
                    report.add(name, {"runs on": pools[name].submit(provider, work.exported(is_fast=False)).result()})
            except (Exception, SystemExit) as error:
                report.fail(name, f"{error.__cause__ or ''}{type(error).__name__}: {error}")
