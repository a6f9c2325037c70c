"""Times a model on the device that will train it, with fairseq's own trainer and batches of random subwords.

There is no vocabulary yet, since its size is part of the plan, and the time of an update does not depend on the words.
"""

import contextvars
import copy
import ctypes
import io
import logging
import math
import multiprocessing
import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from fairseq import options, tasks, utils
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.dataclass.configs import GenerationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from tqdm import tqdm

from .. import user_code
from ..device import BATCH_PARTS, Device, torch_device
from ..errors import InputError
from ..hooks.compiling import require_compiler
from ..store.folder import MODEL_NAME
from ..store.settings import Decoding
from ..store.vocabulary import load_codec
from ..text.tokenizers import dictionary_name
from . import recipe
from .finetuning import LARGE, StartingModel
from .given import given_values
from .launch import USER_DIR
from .memory import OUT_OF_MEMORY
from .plan import MAX_LENGTH, Overheads, Plan, Schedule, Shape, Tuning
from .planning import make_plan
from .settings import Settings
from .survey import Survey
from .tuning import optimizer_for

MOST_TIMINGS, ENOUGH_SECONDS = 5, 0.4  # of one piece of work, after its warm-up
FIRST_TOKENS, LONGEST_SECONDS = 256, 2  # an update that may take longer is not run, but scaled from a smaller one
SEARCHED_SENTENCES, SEARCHED_LENGTH = 64, 8
# Real translations differ in length, so a search takes more steps than their mean, and their text is checked too.
REAL_DECODING = 1.7
LOADS_PER_SAVE = 8  # a large model's folder is written, verified by its checksum and by running it, and opened
MALLOC_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_TOP_PAD_": -2, "MALLOC_MMAP_THRESHOLD_": -3}  # of malloc.h


def measure_plan(settings: Settings, text: Survey, device: Device, seconds: float | None) -> Plan:
    """Makes a plan from timings. A GPU is timed in another process, which leaves the card free as it ends."""
    if not device.is_gpu:
        return _measure_plan(settings, text, device, seconds)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_with, user_code.named(), settings, text, device, seconds).result()


def _measure_with(user_dir: Path | None, *arguments: Any) -> Plan:
    with user_code.using(user_dir):
        return _measure_plan(*arguments)


def _measure_plan(settings: Settings, text: Survey, device: Device, seconds: float | None) -> Plan:
    start = StartingModel.of(settings)
    length = min(max(2, round(text.tokens / text.pairs)), MAX_LENGTH // 2)
    compiles = bool(given_values(settings).get("compile"))
    given = [word for word in settings.flags if word != "--compile"]  # it would take minutes to time

    def build(shape: Shape | Tuning) -> TimedModel:
        _write_dictionaries(Path(folder), settings.languages, shape, start)
        if given or compiles:
            _require_known(_flags(Path(folder), settings, shape, start, device, given, seconds), compiles)
        if compiles:
            require_compiler(torch_device(cpu=not device.is_gpu))
        flags = _flags(Path(folder), settings, shape, start, device, given)
        # The user's flags may need real data. Then fairseq-train itself has the last word.
        with suppress(Exception, SystemExit), redirect_stderr(io.StringIO()):
            return TimedModel(flags, length, device)
        with _as_memory_error():
            return TimedModel(_flags(Path(folder), settings, shape, start, device, ()), length, device)

    with tempfile.TemporaryDirectory() as folder, _as_in_training(device):
        # The parser's hook remembers its flags in the context, where the translators of this run would find them.
        return contextvars.copy_context().run(make_plan, settings, text, device, start, seconds, build)


def _require_known(flags: Sequence[str], compiles: bool) -> None:
    """Refuses the flags that the parser of fairseq-train would, in its words."""
    try:
        with redirect_stderr(io.StringIO()) as said:
            options.parse_args_and_arch(options.get_training_parser(), [*flags, *["--compile"] * compiles])
    except SystemExit as end:
        reason = said.getvalue().rpartition("error: ")[2].strip() or str(end)
        raise InputError(f"fairseq-train refuses the flags after --: {reason[:500]}") from None


class TimedModel:
    """A model with its trainer. Its sentences have `length` subwords on each side."""

    def __init__(self, flags: Sequence[str], length: int, device: Device) -> None:
        began = time.monotonic()
        self.flags, self.length, self.device = flags, length, device
        args = options.parse_args_and_arch(options.get_training_parser(), list(flags))
        args.tpu = False  # --bf16 sets it
        config = convert_namespace_to_omegaconf(args)
        self.task = tasks.setup_task(config.task)
        model, criterion = self.task.build_model(config.model), self.task.build_criterion(config.criterion)
        self.trainer = Trainer(config, self.task, model, criterion)
        self.first = self._batch(max(1, FIRST_TOKENS // length), length)
        self.trainer.train_step([self.first], raise_oom=True)
        self.start_seconds = time.monotonic() - began
        self.token_seconds: dict[int, float] = {}  # the least so far, by the number of parts; it falls as batches grow

    def update_seconds(self, tokens: int, parts: int) -> float:
        """Times an update of so many tokens. It is infinite if they do not fit in memory."""

        def update(batch: dict[str, Any]) -> Callable[[], object]:
            return lambda: self.trainer.train_step([batch], raise_oom=True)

        with suppress(MemoryError), _as_memory_error(), _environment({BATCH_PARTS: str(parts)}):
            if parts not in self.token_seconds:
                self.token_seconds[parts] = self._time(update(self.first)) / self.first["ntokens"]
            known = self.token_seconds[parts]
            if (affordable := min(tokens, int(LONGEST_SECONDS / known))) <= FIRST_TOKENS:
                return tokens * known
            batch = self._batch(max(1, affordable // self.length), self.length)
            measured = self._least_time(update(batch), ENOUGH_SECONDS) / batch["ntokens"]
            self.token_seconds[parts] = min(known, measured)
            return tokens * measured
        self.trainer.zero_grad()
        torch.cuda.empty_cache()
        return math.inf

    def compiled_seconds(self, tokens: int) -> tuple[float, float]:
        """Returns the time to compile the model, and that of an update then, which is infinite if it cannot be."""
        tqdm.write("timing compiled layers, which may take minutes; --no-compile skips that", sys.stderr)
        began = time.monotonic()
        try:
            seconds = TimedModel([*self.flags, "--compile"], self.length, self.device).update_seconds(tokens, 1)
        except Exception:  # most often for want of a C++ compiler, or of Triton
            seconds = math.inf
        return time.monotonic() - began, seconds

    def overheads(self) -> Overheads:
        """A large model is not copied: it searches as it is, and the saving of so many weights stands for its own."""
        model, began = self.trainer.get_model(), time.monotonic()
        weights = sum(weight.numel() for weight in model.parameters())
        state = torch.ones(LARGE) if weights > LARGE else utils.move_to_cpu(model.state_dict())
        torch.save(state, Path(self.task.cfg.data, MODEL_NAME))
        saved = time.monotonic()
        if weights <= LARGE:
            model = copy.deepcopy(model).to(torch.float16 if self.device.decodes_in_fp16 else torch.float32)
        model.eval()
        save = (saved - began) * max(1, weights / LARGE)
        load = time.monotonic() - saved if weights <= LARGE else LOADS_PER_SAVE * save

        affordable = LONGEST_SECONDS / 4 / min(self.token_seconds.values()) / SEARCHED_LENGTH
        batch = self._batch(math.ceil(min(SEARCHED_SENTENCES, affordable)), SEARCHED_LENGTH)
        batch = utils.move_to_cuda(batch) if self.device.is_gpu else batch
        search = GenerationConfig(beam=Decoding.beam, min_len=SEARCHED_LENGTH - 1, max_len_b=SEARCHED_LENGTH - 1)
        generator = self.task.build_generator([model], search)
        seconds = self._least_time(lambda: self.task.inference_step(generator, [model], batch), ENOUGH_SECONDS / 4)
        return Overheads(self.start_seconds, save, load, REAL_DECODING * seconds / batch["ntokens"])

    def _batch(self, sentences: int, length: int) -> dict[str, Any]:
        sides: list[Any] = []
        for dictionary in (self.task.source_dictionary, self.task.target_dictionary):
            rows = torch.randint(dictionary.nspecial, len(dictionary), (sentences, length))
            rows[:, -1] = dictionary.eos()
            sides += [rows, [length] * sentences, dictionary]
        pairs = LanguagePairDataset(*sides)
        return pairs.collater([pairs[place] for place in range(sentences)])

    def _least_time(self, work: Callable[[], object], enough_seconds: float) -> float:
        """Warms up, and then takes the least of a few timings, since whatever else runs can only add to them."""
        self._time(work)
        times = [self._time(work)]
        while len(times) < MOST_TIMINGS and sum(times) < enough_seconds:
            times.append(self._time(work))
        return min(times)

    def _time(self, work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        if self.device.is_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - began


def _flags(
    folder: Path,
    settings: Settings,
    shape: Shape | Tuning,
    start: StartingModel | None,
    device: Device,
    given: Sequence[str],
    seconds: float | None = None,
) -> list[str]:
    """Returns those of a training in one process, which saves nothing."""
    schedule = Schedule(weight_decay=0)
    others = {"source_lang": settings.source_lang, "target_lang": settings.target_lang, "save_dir": folder}
    others |= {"share_all_embeddings": start is None, "cpu": not device.is_gpu} | recipe.average_and_bleu(schedule)
    model, optimizer = recipe.new_model(shape) if isinstance(shape, Shape) else {}, "muon"
    if start and isinstance(shape, Tuning):
        others |= {"finetune_from_model": start.folder / MODEL_NAME} | recipe.tuned_part(start, shape, 0)
        others |= start.direction  # it has no tag for a new language yet
        optimizer = optimizer_for(start, shape)
    flags = recipe.planned_flags(model, optimizer, schedule, seconds, others, given)
    flags += given
    return [str(folder), "--user-dir", str(USER_DIR), *flags, *replace(device, ranks=1).training_flags(flags)]


def _write_dictionaries(
    folder: Path, languages: tuple[str, str], shape: Shape | Tuning, start: StartingModel | None
) -> None:
    for language in start.own_languages if start else languages:
        dictionary = load_codec(start.folder, language).dictionary if start else Dictionary()
        while isinstance(shape, Shape) and len(dictionary) < shape.vocab_size:
            dictionary.add_symbol(str(len(dictionary)))
        dictionary.save(str(folder / dictionary_name(language)))


@contextmanager
def _as_in_training(device: Device) -> Iterator[None]:
    """Takes the threads of one rank, and keeps fairseq's messages and its seeds from the caller."""
    threads, silenced = torch.get_num_threads(), logging.root.manager.disable
    torch.set_num_threads(device.threads_of_a_rank)
    logging.disable()
    for name, value in device.environment().items():  # glibc reads its variables only as a process starts
        if name in MALLOC_OPTIONS and value.isdecimal() and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).mallopt(MALLOC_OPTIONS[name], int(value))
    try:
        with torch.random.fork_rng(devices=[]), _environment(device.environment()):
            yield
    except MemoryError:
        raise InputError(f"the model does not fit in the memory of {device}") from None
    finally:
        logging.disable(silenced)
        torch.set_num_threads(threads)


@contextmanager
def _as_memory_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if re.search(OUT_OF_MEMORY, repr(error)):
            raise MemoryError from None
        raise


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
