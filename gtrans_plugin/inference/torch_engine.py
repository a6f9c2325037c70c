"""Checkpoints, run by torch under fairseq's generators."""

import random
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils

from ..corpus.shortlist import learn_shortlist
from ..device import torch_device
from ..errors import InputError, nearest
from ..loading.kinds import Kind
from ..loading.models import load_model
from ..models.base import ConfiguredModel
from ..models.generator import FastGenerator
from ..models.inheritance import check_overrides
from ..nn.linear import Int8Linear, frozen
from ..search.limits import limit_terms
from ..store.checkpoint import read_checkpoint
from ..store.settings import Decoding
from .batches import gpu_scale
from .engine import Scored
from .options import EngineOptions, Outputs


class TorchEngine:
    def __init__(
        self, data: Path, paths: list[Path], search: Decoding, outputs: Outputs, options: EngineOptions
    ) -> None:
        self.outputs, self.device = outputs, torch_device(cpu=options.cpu or options.int8)
        is_gpu = self.device.type == "cuda"
        self.batch_scale = gpu_scale(torch.cuda.get_device_properties(self.device).total_memory) if is_gpu else 1
        overrides = options.overrides()
        if overrides:
            check_overrides(overrides, map(read_checkpoint, paths))
        asked = (options.source_lang, options.target_lang)
        loaded = load_model(data, paths, overrides | {"use_ema": True} if options.ema else overrides, asked)
        advice = "; use `gtrans label`" if loaded.kind in (Kind.TAGGER, Kind.CLASSIFIER) else ""
        loaded.require(Kind.TRANSLATOR, otherwise=f"it does not translate{advice}")
        self.models, self.task = (
            loaded.to(self.device, torch.float16 if options.fp16 else torch.float32).models,
            loaded.task,
        )
        for model, path in zip(self.models, paths, strict=True):
            _check_model(model, path, overrides, options.int8)
            model.make_generation_fast_()
        if options.int8:
            self.models = [frozen(model, Int8Linear) for model in self.models]

        words = len(self.task.target_dictionary) - 2
        self.generator = self.task.build_generator(self.models, _generator_options(search, outputs, words))
        self.generator.max_len_a, self.generator.max_len_b = limit_terms(search.max_len_a, search.max_len_b)
        self.beam: int = self.generator.beam_size
        self.source, self.target = loaded.codecs(options.bpe_codes)
        self.languages: Any = loaded.languages
        frame = loaded.frame()
        self._tags = len(frame.source_start)
        self.max_source_length = int(min(model.encoder.max_positions() for model in self.models)) - self._tags
        self._seeds = random.Random(1 if outputs.seed is None else outputs.seed)
        self._trade_exactness(options, has_prefix=len(frame.target_start) > 1)

    def _trade_exactness(self, options: EngineOptions, has_prefix: bool) -> None:
        for flag, is_asked in (("--early-stop", options.early_stop), ("--shortlist", options.shortlist)):
            if is_asked and (has_prefix or not isinstance(self.generator, FastGenerator)):
                raise InputError(f"{flag} needs the fast search, which does not cover this model or these options")
        if options.early_stop:
            self.generator.stop_after = self.outputs.nbest
        if options.shortlist:
            if options.int8:
                raise InputError("--shortlist and --int8 exclude each other")
            dictionaries = (self.source.dictionary, self.target.dictionary)
            table = learn_shortlist(Path(options.shortlist), [self.languages], *dictionaries)
            self.generator.shortlist = [torch.from_numpy(part).long().to(self.device) for part in table]

    def length_limit(self, source_length: int) -> int:
        generator = self.generator
        return min(int(generator.max_len_a * (source_length + self._tags) + generator.max_len_b), generator.max_len - 1)

    def search(self, sources: Sequence[list[int]], batches: Sequence[list[int]]) -> Iterator[dict[int, list[Scored]]]:
        lengths = np.array(list(map(len, sources)))
        dataset = self.task.build_dataset_for_inference(list(map(torch.tensor, sources)), lengths)
        for places in batches:
            batch = dataset.collater([dataset[place] for place in places])
            yield dict(zip(batch["id"].tolist(), self._generate(batch), strict=True))

    def _generate(self, batch: dict[str, Any]) -> list[list[Scored]]:
        """Each sentence's tokens and scores, fetched from the device together."""
        on_device = utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
        # Samples follow from the seed alone, and the caller's own random numbers are left as they were.
        with utils.set_torch_seed(self._seeds.getrandbits(63)) if self.outputs.sampling else nullcontext():
            results = self.task.inference_step(self.generator, self.models, on_device)
        tokens = iter(torch.cat([one["tokens"] for found in results for one in found]).tolist())
        scores = iter(torch.stack([one["score"] for found in results for one in found]).tolist())
        return [[(list(islice(tokens, len(one["tokens"]))), next(scores)) for one in found] for found in results]


def _generator_options(search: Decoding, outputs: Outputs, words: int) -> Namespace:
    if outputs.nbest >= words:
        raise InputError(f"--nbest {outputs.nbest} must be below the {words} words of the vocabulary")
    return Namespace(
        beam=min(search.beam, words - 1),
        lenpen=search.lenpen,
        no_repeat_ngram_size=search.no_repeat_ngram_size,
        sampling=outputs.sampling,
        sampling_topk=min(outputs.sampling_topk or -1, words),
        sampling_topp=outputs.sampling_topp or -1.0,
        temperature=outputs.temperature,
    )


def _check_model(model: Any, path: Path, overrides: Mapping[str, Any], int8: bool) -> None:
    if not isinstance(model, ConfiguredModel):
        if int8:
            raise InputError(f"--int8 needs one of this package's architectures, which {path} is not")
        return
    for name in overrides.keys() - vars(model.config).keys() - {"use_ema"}:
        hint = nearest(name, vars(model.config))
        raise InputError(f"--model-overrides: the model in {path} has no setting {name!r}{hint}")
