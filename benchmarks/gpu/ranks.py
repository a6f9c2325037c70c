"""Two ranks under torchrun, as `gtrans train` starts them, against one rank that takes two batches an update."""

import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import torch

from gtrans_plugin.device import Device
from gtrans_plugin.training import recipe
from gtrans_plugin.training.launch import CrashError, Training
from gtrans_plugin.training.plan import Schedule, Shape
from gtrans_plugin.training.sizes import BASE

from ..speed import workloads
from .report import Report, Results, Rows, among

TABLES = {
    "gpu-ranks": """GTrans v2 of the base size trains on newstest2014 with the flags of `gtrans train`, for 200 updates
        of two batches of 4,096 tokens. The speed is the median over the run, and the loss that of its last tenth. With
        one GPU the two ranks share it over gloo, which shows that they work and says nothing about speed."""
}
ONE, TWO = "one", "two"
MOST_LOSS_GAP = 0.05  # the runs see the same batches, and differ in rounding alone


def choose(only: list[str]) -> list[str]:
    return among((ONE, TWO), only)


def training(data: Path, save_dir: Path, ranks: int, is_small: bool) -> tuple[Training, str]:
    """Returns the training, and what it runs on."""
    shape, batch, updates = (Shape(1, 16, 16, 2), 256, 10) if is_small else (BASE, 4096, 200)
    schedule = Schedule(lr=1e-3, warmup_updates=updates // 4, max_tokens=batch, dropout=0)
    others = {"source_lang": "de", "target_lang": "en", "share_all_embeddings": True, "max_update": updates}
    others |= {"update_freq": 2 // ranks, "log_interval": updates // 10, "log_format": "json"}
    others |= recipe.average_and_bleu(schedule) | {"eval_bleu": False}
    device = replace(Device.find(), ranks=ranks)
    if shares_card := device.is_gpu and ranks > torch.cuda.device_count():
        others |= {"distributed_backend": "gloo", "device_id": 0}  # NCCL refuses two ranks on one card
    flags = recipe.planned_flags(recipe.new_model(shape), "muon", schedule, None, others, ())
    return Training(data, save_dir, flags, device), "1 GPU, shared" if shares_card else str(device)


def tabulate(results: Results) -> Rows:
    rows: list[list[object]] = [
        [name, one["runs on"], f"{one['tokens a second']:,.0f}", f"{one['loss']:.3f}"] for name, one in results.items()
    ]
    return ["Ranks", "Runs on", "Tokens/s", "Loss, bits a token"], rows


def measure(report: Report, work: Path, names: list[str]) -> None:
    data = workloads.base_data().data
    for name in names:
        shutil.rmtree(work / "ranks" / name, ignore_errors=True)
        run, device = training(data, work / "ranks" / name, 1 if name == ONE else 2, report.rehearsal)
        try:
            run.run()
        except CrashError as crash:
            report.fail(name, str(crash))
            continue
        steps = run.records("train_inner")
        speed = statistics.median(step["wps"] for step in steps)
        report.add(name, {"runs on": device, "tokens a second": speed, "loss": steps[-1]["loss"]})
    losses = [one["loss"] for one in report.results.values()]
    if losses and max(losses) > (1 + MOST_LOSS_GAP) * min(losses):
        report.fail(TWO, f"its loss is {losses[1]}, and that of one rank is {losses[0]}")
