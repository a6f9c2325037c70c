"""`gtrans_tiny` on Multi30k in each half precision: trained, killed, resumed, decoded and scored."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sacrebleu.metrics import BLEU

from ..paths import ROOT
from ..store import usable_cores
from .report import Report, Results, Rows, among

TABLES = {
    "gpu-quality": """`gtrans_tiny` trains for 4 epochs of Multi30k de-en in each precision. It is killed after its
        first epoch, resumed, and scored on test 2016."""
}
LIBRARY = ROOT / "examples/lib.sh"
PRECISIONS = ("bf16", "fp16", "amp")
CORES_OF_A_RUN = 5  # the trainer and its loader workers

# Each is run by bash, after the recipes' library, in the part's folder.
PREPARE = "prepare_multi30k ."
PREPARE_A_LITTLE = """fetch_multi30k whole; mkdir -p text
    for side in de en; do
      head -n 400 whole/train.$side > text/train.$side
      head -n 20 whole/val.$side > text/valid.$side
      head -n 20 whole/test_2016_flickr.$side > text/test.$side
    done
    prepare_text . --source-lang de --target-lang en --vocab-size 500"""
TRAIN = """STARTER=(bash -c 'echo $$ > "$0" && exec fairseq-train "$@"' "$1/pid")
    train data "$1" --source-lang de --target-lang en --arch gtrans_tiny "${MULTI30K_SCHEDULE[@]}" -- "--$1" "${@:2}"
"""
GENERATE = 'generate data "$1/checkpoint_best.pt" "$1/test.en" --fp16 "${@:2}"'
SMALL = "--encoder-embed-dim 16 --encoder-ffn-embed-dim 32 --max-tokens 1024 --max-epoch 3 --warmup-updates 10"


class StepError(Exception):
    """A step of one precision's run went wrong."""


def start(script: str, folder: Path, *arguments: str) -> subprocess.Popen[str]:
    command = ["bash", "-c", f'source "$0"; {script}', str(LIBRARY), *arguments]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process: subprocess.Popen[str]) -> None:
    errors = process.communicate()[1]
    if process.returncode:
        raise StepError(errors.strip())


def train_until_killed(folder: Path, precision: str, flags: list[str]) -> None:
    """Kills fairseq-train without warning, once it has saved its first epoch."""
    process = start(TRAIN, folder, precision, *flags)
    while process.poll() is None and not (folder / precision / "checkpoint_last.pt").exists():
        time.sleep(0.02)
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(int((folder / precision / "pid").read_text()), signal.SIGKILL)
        process.communicate()
    else:
        finish(process)


def course(log: str) -> dict[str, float]:
    """What the log of both trainings says. The first must not have ended, nor the second have begun anew."""
    before, *after = re.split(r"Loaded checkpoint .* @ (\d+) updates\)", log)
    if "done training" in before or not after:
        raise StepError("the training ended before it was killed, or began anew after it")
    loss, updates = re.findall(r"\| valid \|.* nll_loss (\S+) .* num_updates (\d+)", after[1])[-1]
    return {
        "resumed at update": int(after[0]),
        "updates": int(updates),
        "validation bits": float(loss),
        "overflows": len(re.findall("overflow detected", log)),
    }


def measure_precision(report: Report, folder: Path, precision: str) -> None:
    flags, search = (SMALL.split(), ["--max-len-b", "20"]) if report.rehearsal else ([], [])
    try:
        train_until_killed(folder, precision, flags)
        finish(start(TRAIN, folder, precision, *flags))
        report.add(precision, course((folder / precision / "train.log").read_text("utf-8")))
        finish(start(GENERATE, folder, precision, *search))
    except StepError as error:
        return report.fail(precision, str(error))
    translations, references = (
        (folder / name).read_text("utf-8").removesuffix("\n").split("\n")
        for name in (f"{precision}/test.en", "data/test.de-en.en.txt")
    )
    if len(translations) != len(references):
        return report.fail(precision, f"{len(translations)} translations of {len(references)} sentences")
    metric = BLEU()
    score = metric.corpus_score(translations, [references]).score
    report.add(precision, {"sentences": len(references), "BLEU": score, "signature": str(metric.get_signature())})


def tabulate(results: Results) -> Rows:
    rows = []
    for name, one in sorted(results.items()):
        course = [one["resumed at update"], one["updates"], one["overflows"], f"{one['validation bits']:.2f}"]
        rows.append([f"`--{name}`", *course, f"{one['BLEU']:.2f}" if "BLEU" in one else ""])
    return ["Precision", "Resumed at", "Updates", "Overflows", "Validation, bits a token", "BLEU"], rows


def choose(only: list[str]) -> list[str]:
    return among(PRECISIONS, only)


def measure(report: Report, work: Path, precisions: list[str]) -> None:
    if corpora := os.environ.get("GTRANS_DATA"):
        os.environ["GTRANS_DATA"] = str(Path(corpora).resolve())
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    folder = work / "quality"
    shutil.rmtree(folder, ignore_errors=True)  # an earlier run's checkpoints would be resumed
    folder.mkdir(parents=True)
    try:
        finish(start(PREPARE_A_LITTLE if report.rehearsal else PREPARE, folder))
    except StepError as error:
        sys.exit(str(error).splitlines()[-1])
    print(f"Training; the logs are in {folder}", file=sys.stderr)
    # Nothing is timed, and the tiny model leaves most of a GPU idle, so the runs share it.
    with ThreadPoolExecutor(max(1, usable_cores() // CORES_OF_A_RUN)) as pool:
        list(pool.map(lambda precision: measure_precision(report, folder, precision), precisions))
