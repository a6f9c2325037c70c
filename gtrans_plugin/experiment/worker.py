"""Carries out one job. It trains and translates in this one process, since each start of fairseq takes seconds."""

import fcntl
import gc
import json
import math
import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import user_code
from ..analysis.scores import evaluate
from ..device import Device
from ..errors import InputError
from ..inference.translator import Translator
from ..store.checkpoint import updates_of
from ..text.lines import read_aligned
from ..training.launch import USER_DIR, Training
from ..training.layout import Layout
from ..training.record import read_record
from ..training.settings import Settings
from .job import Job, Text, code_digest, read_json, translation_options, write_text

PARAMETERS = re.compile(r"num\. shared model params: ([\d,]+)")


def carry_out(job: Job) -> None:
    if job.user_dir and code_digest(Path(job.user_dir)) != job.user_digest:
        raise InputError(f"the code in {job.user_dir} changed while this run waited, so it would not be comparable")
    with Path(job.folder, ".job-lock").open("ab") as lock, user_code.using(job.user_dir):
        with suppress(OSError):  # some network disks cannot lock
            fcntl.lockf(lock, fcntl.LOCK_EX)  # an earlier command's job may still be at work here
        os.chdir(job.start)
        device = Device.find(job.flags)
        if not job.trained.is_file():
            code = code_digest(USER_DIR)
            training = _train_on_data(job, device) if job.data else _train_on_corpora(job)
            write_text(job.trained, json.dumps(_course(training) | {"device": str(device), "code": code}))
        if texts := job.texts_left():
            translator, checkpoint = _open(job, device)
            for text in texts:
                _translate(job, translator, text, _loss_at(job, checkpoint))


def _train_on_data(job: Job, device: Device) -> Training:
    training = job.training(device)
    print(training.shell_line(), flush=True)
    if device.ranks > 1:
        training.run()
    else:
        from fairseq_cli.train import cli_main

        sys.argv = training.command()
        cli_main()  # its log is this process's output
        sys.stdout.flush()
        gc.collect()
    return training


def _train_on_corpora(job: Job) -> Training:
    started = time.monotonic()
    from ..training.steps import train

    layout = Layout(Path(job.folder), job.languages)
    train(replace(Settings(**job.steps or {}), flags=job.flags), layout.root, started=started)
    return Training(layout.data, layout.checkpoints, ())


def _course(training: Training) -> dict[str, Any]:
    """Returns how long the training was, and its losses, without label smoothing where the criterion logs that."""
    if not training.last_checkpoint.is_file():
        raise InputError("fairseq-train saved no checkpoint")

    def losses(tag: str) -> list[dict[str, Any]]:
        return [
            {"update": int(one["num_updates"]), "seconds": one.get("wall"), "loss": one.get("nll_loss", one["loss"])}
            for one in training.records(tag)
            if math.isfinite(one.get("nll_loss", one.get("loss", math.nan)))
        ]

    parameters = PARAMETERS.search(training.log.read_text("utf-8", "replace"))
    return {
        "updates": updates_of(training.last_checkpoint),
        "seconds": round(training.seconds_trained(), 1),
        "parameters": parameters and int(parameters[1].replace(",", "")),
        "training": losses("train_inner"),
        "validation": losses("valid"),
    }


def _loss_at(job: Job, checkpoint: Path) -> float | None:
    update = updates_of(checkpoint)
    return next((one["loss"] for one in read_json(job.trained)["validation"] if one["update"] == update), None)


def _open(job: Job, device: Device) -> tuple[Translator, Path]:
    """Returns the run's translator, and the checkpoint that its weights are from."""
    options: dict[str, Any] = {"cpu": not device.is_gpu, "fp16": device.decodes_in_fp16}
    if job.is_multilingual:
        options |= {"source_lang": job.languages[0], "target_lang": job.languages[1]}
    options |= translation_options(job.translate)
    if job.data:
        checkpoint = Path(job.folder, job.checkpoint)
        return Translator(job.data, checkpoint, **options), checkpoint
    layout = Layout(Path(job.folder), job.languages)
    chosen = read_record(layout.root).chosen
    assert chosen is not None
    return Translator(layout.model, **options), layout.checkpoints / chosen.best.checkpoint


def _translate(job: Job, translator: Translator, text: Text, loss: float | None) -> None:
    if not (pairs := list(read_aligned(Path(text.source), Path(text.reference)))):
        raise InputError(f"{text.source} is empty")
    count = min(len(pairs), text.lines or len(pairs))
    sources, references = map(list, zip(*(pairs[at * len(pairs) // count] for at in range(count)), strict=True))
    began = time.monotonic()
    translations = translator.translate(sources)
    seconds = round(time.monotonic() - began, 1)
    write_text(job.translations(text), "".join(f"{line}\n" for line in translations))
    result: dict[str, Any] = {"lines": count, "seconds": seconds}
    if text is job.valid:  # the test set is scored for all runs together
        results = evaluate({"run": translations}, references, language=job.languages[1])
        result |= {name: results["systems"][0][name] for name in results["signatures"]}
        result |= {"loss": loss, "signatures": results["signatures"]}
    write_text(job.scores(text), json.dumps(result))


if __name__ == "__main__":
    carry_out(Job.from_json(sys.argv[1]))
