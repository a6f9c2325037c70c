"""One timed piece of work for each kind of peer. Each runs in that peer's own process.

Nothing here imports our package unless the peer asks for it, so the stock peers are really stock.
"""

import functools
import io
import itertools
import logging
import re
import resource
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from fairseq import options, tasks, utils
from fairseq.dataclass.configs import GenerationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from fairseq_cli import generate

FORCED_LENGTH = 30


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def set_up() -> None:
    # The plugin does this for its own models: cuDNN's attention builds a plan for each new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    warnings.simplefilter("ignore")
    logging.basicConfig(handlers=[logging.NullHandler()], level=logging.INFO, force=True)


def _parse(make_parser: Callable[[], Any], flags: tuple[str, ...]) -> Any:
    if "--user-dir" in flags:  # the parser's choices come from what is registered
        utils.import_user_module(Namespace(user_dir=flags[flags.index("--user-dir") + 1]))
    args = options.parse_args_and_arch(make_parser(), list(flags))
    args.tpu = False  # --bf16 sets it
    return convert_namespace_to_omegaconf(args)


@functools.cache
def _trainer(flags: tuple[str, ...]) -> tuple[Trainer, Any]:
    config = _parse(options.get_training_parser, flags)
    task = tasks.setup_task(config.task)
    trainer = Trainer(config, task, task.build_model(config.model), task.build_criterion(config.criterion))
    return trainer, itertools.cycle(trainer.get_train_iterator(epoch=1).next_epoch_itr())


def update(*flags: str) -> float:
    """One update by fairseq's trainer. Every peer sees the same batches in the same order."""
    trainer, batches = _trainer(flags)
    batch = next(batches)
    return timed(lambda: trainer.train_step([batch]))


@functools.cache
def _first_batches(flags: tuple[str, ...], count: int) -> list[dict[str, Any]]:
    return list(itertools.islice(_trainer(flags)[1], count))


def updates(count: int, *flags: str) -> float:
    """An update on each of the first `count` batches, so that a warm-up has met every shape."""
    trainer, batches = _trainer(flags)[0], _first_batches(flags, count)
    before = trainer.get_num_updates()
    seconds = timed(lambda: [trainer.train_step([batch]) for batch in batches])
    if skipped := before + count - trainer.get_num_updates():
        raise RuntimeError(f"fairseq skipped {skipped} of {count} updates, for lack of memory or an overflow")
    return seconds


def training_facts(count: int, *flags: str) -> dict[str, Any]:
    """What `updates` has trained, and on what. Without a GPU, the peak is the whole process's."""
    trainer = _trainer(flags)[0]
    # fairseq's encoder layers also hold copies of their weights, which get no gradient.
    trained = [parameter for parameter in trainer.get_model().parameters() if parameter.grad is not None]
    process_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {
        "plugin loaded": "gtrans_plugin" in sys.modules,
        "dtype": str(trained[0].dtype),
        "parameters": sum(parameter.numel() for parameter in trained),
        "target tokens": sum(batch["ntokens"] for batch in _first_batches(flags, count)),
        "peak bytes": peak_on_gpu(lambda: updates(count, *flags)) if trainer.cuda else process_peak,
    }


def peak_on_gpu(train: Callable[[], object]) -> int:
    """Returns the most bytes inside the updates. fairseq resets that count as each ends, unless it is kept from it."""
    torch.cuda.reset_peak_memory_stats()
    with mock.patch.object(torch.cuda, "reset_peak_memory_stats"):
        train()
    return torch.cuda.max_memory_allocated()


@functools.cache
def _search(flags: tuple[str, ...], sentences: int) -> Callable[[], Any]:
    trainer = _trainer(flags)[0]
    task, model = trainer.task, trainer.get_model()
    model.prepare_for_inference_(trainer.cfg)
    task.load_dataset("test")
    dataset = task.dataset("test")
    batch = dataset.collater([dataset[index] for index in range(sentences)])
    batch = utils.move_to_cuda(batch) if trainer.cuda else batch
    generator = task.build_generator([model], GenerationConfig(beam=5, min_len=FORCED_LENGTH, max_len_b=FORCED_LENGTH))
    return functools.partial(task.inference_step, generator, [model], batch)


def decode_trained(sentences: int, *flags: str) -> float:
    """One batch of the test set, to the forced length, by the model of `updates`, which then trains no more.

    It keeps its precision, where fairseq-generate would never use bf16.
    """
    search, hypotheses = _search(flags, sentences), list[Any]()
    seconds = timed(lambda: hypotheses.extend(search()))
    if (lengths := [len(best["tokens"]) - 1 for best, *_ in hypotheses]) != [FORCED_LENGTH] * sentences:
        raise RuntimeError(f"the translations have {sorted(set(lengths))} tokens, not {FORCED_LENGTH}")
    return seconds


def fairseq_translations(*flags: str) -> tuple[float, list[str]]:
    """Runs fairseq-generate. Returns the time that it reports for translating, and the translations in order."""
    records: list[logging.LogRecord] = []
    logger = logging.getLogger("fairseq_cli.generate")
    logger.filters = [records.append]  # type: ignore[list-item]
    common = ("--post-process", "sentencepiece", "--no-progress-bar", "--num-workers", "0")
    with redirect_stdout(io.StringIO()) as printed:
        generate.main(_parse(options.get_generation_parser, (*flags, *common)))
    summary = re.search(r"\(([\d,]+) tokens\).* ([\d.]+) tokens/s", "\n".join(r.getMessage() for r in records))
    assert summary
    found = re.findall(r"^D-(\d+)\t\S+\t(.*)", printed.getvalue(), re.MULTILINE)
    lines = [line for _, line in sorted(found, key=lambda numbered: int(numbered[0]))]
    return int(summary[1].replace(",", "")) / float(summary[2]), lines


def fairseq_generate(*flags: str) -> float:
    return fairseq_translations(*flags)[0]


def load(model: tuple[Path, ...], is_forced: bool, **settings: Any) -> Any:
    """Loads a model folder, or a data folder and a checkpoint. A forced one writes `FORCED_LENGTH` tokens."""
    from gtrans_plugin import Translator

    limits: dict[str, Any] = {"max_len_a": 0, "max_len_b": FORCED_LENGTH, "checks": False} if is_forced else {}
    loaded: Any = Translator(model[0], model[1:] or None, split_sentences=False, **limits, **settings)
    if is_forced and model[1:]:
        loaded.engine.generator.min_len = FORCED_LENGTH
    elif is_forced:
        loaded.engine.inputs["min_length"] = np.array([FORCED_LENGTH])
    return loaded


translator = functools.cache(load)


def search(model: tuple[Path, ...], lines: list[str], batch_size: int, is_forced: bool, **settings: Any) -> float:
    """Times ours from ids to ids, as the peers are timed. A single sentence is a call of its own."""
    from gtrans_plugin.inference.batches import BATCH_TOKENS, batches_by_length

    engine, found = translator(model, is_forced, **settings).engine, list[Any]()
    ids = engine.source.encode(lines)
    batches = list(batches_by_length([len(one) for one in ids], BATCH_TOKENS, batch_size))
    calls = [(ids, batches)] if batch_size > 1 else [([one], [[0]]) for one in ids]
    seconds = timed(
        lambda: found.extend(one for call in calls for batch in engine.search(*call) for one in batch.values())
    )
    if is_forced and (lengths := {len(best[0]) - 1 for best, *_ in found}) != {FORCED_LENGTH}:
        raise RuntimeError(f"the translations have {sorted(lengths)} tokens, not {FORCED_LENGTH}")
    return seconds
