"""One timed piece of work for each kind of peer. Each runs in that peer's own process.

Nothing here imports our package unless the peer asks for it, so the stock peers are really stock.
"""

import functools
import itertools
import logging
import re
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from fairseq import options, tasks, utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from fairseq_cli import generate

FORCED_LENGTH = 30


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def quieten() -> None:
    warnings.simplefilter("ignore")
    logging.basicConfig(handlers=[logging.NullHandler()], level=logging.INFO, force=True)


def _parse(make_parser: Callable[[], Any], flags: tuple[str, ...]) -> Any:
    if "--user-dir" in flags:  # the parser's choices come from what is registered
        utils.import_user_module(Namespace(user_dir=flags[flags.index("--user-dir") + 1]))
    return convert_namespace_to_omegaconf(options.parse_args_and_arch(make_parser(), list(flags)))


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
    return _seconds(lambda: trainer.train_step([batch]))


def compiled_update(*flags: str) -> float:
    """The same, with each layer under `torch.compile`."""
    model = _trainer(flags)[0].get_model()
    for layer in (*model.encoder.layers, *model.decoder.layers):
        if layer._compiled_call_impl is None:
            layer.compile(dynamic=True)
    return update(*flags)


def fairseq_generate(*flags: str) -> float:
    """Runs the command, and gives the time that it reports for translating."""
    records: list[logging.LogRecord] = []
    logger = logging.getLogger("fairseq_cli.generate")
    logger.filters = [records.append]  # type: ignore[list-item]
    with redirect_stdout(None):
        generate.main(_parse(options.get_generation_parser, flags))
    summary = re.search(r"\(([\d,]+) tokens\).* ([\d.]+) tokens/s", "\n".join(r.getMessage() for r in records))
    assert summary
    return int(summary[1].replace(",", "")) / float(summary[2])


@functools.cache
def _engine(folder: Path, device: str) -> Any:
    import ctranslate2

    return ctranslate2.Translator(str(folder), device, intra_threads=torch.get_num_threads())


def ctranslate2(folder: Path, data: Path, lines: list[str], batch_size: int, forced: bool, device: str) -> float:
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(data / "sentencepiece.bpe.model"))
    sources, engine = subwords.encode(lines, out_type=str), _engine(folder, device)
    # fairseq takes one more step than its limit, for the end of the sentence.
    lengths = dict.fromkeys(["min_decoding_length", "max_decoding_length"], FORCED_LENGTH + 1) if forced else {}
    return _seconds(lambda: engine.translate_batch(sources, beam_size=5, max_batch_size=batch_size, **lengths))


@functools.cache
def _int8_translator(data: Path, checkpoint: Path, batch_size: int, forced: bool) -> Any:
    from gtrans_plugin import Translator

    translator = Translator(data, checkpoint, batch_size=batch_size, int8=True)
    if forced:
        translator.generator.min_len = translator.generator.max_len_b = FORCED_LENGTH
    return translator


def translate_int8(data: Path, checkpoint: Path, lines: list[str], batch_size: int, forced: bool) -> float:
    translator = _int8_translator(data, checkpoint, batch_size, forced)
    return _seconds(lambda: translator.translate(lines))
