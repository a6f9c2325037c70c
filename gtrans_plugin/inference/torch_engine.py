"""Checkpoints, run by torch under fairseq's generators."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils

from ..corpus.shortlist import learn_shortlist
from ..errors import InputError, nearest
from ..loading.labelling import LABELLING_TASKS
from ..loading.models import load_codecs, load_models
from ..models.generator import FastGenerator
from ..models.inheritance import check_overrides
from ..nn.linear import Int8Linear, frozen
from ..search.limits import length_limit, limit_terms
from ..store.checkpoint import read_checkpoint
from ..store.settings import Decoding
from .batches import BATCH_TOKENS, batches_by_length
from .engine import Found, Scored
from .options import Outputs, Running, generator_options


class TorchEngine:
    def __init__(self, data: Path, paths: list[Path], search: Decoding, outputs: Outputs, running: Running) -> None:
        self.outputs = outputs
        self.device = torch.device("cuda" if torch.cuda.is_available() and not (running.cpu or running.int8) else "cpu")
        overrides = dict(running.model_overrides or {})
        if overrides:
            check_overrides(overrides, map(read_checkpoint, paths))
        asked = (running.source_lang, running.target_lang)
        self.models, config, self.task = load_models(
            data, paths, overrides | {"use_ema": True} if running.ema else overrides, asked
        )
        if config.task._name == "bart_denoising":
            raise InputError(f"{paths[0]} is only pretrained, so it does not translate")
        if config.task._name in LABELLING_TASKS:
            raise InputError(f"{paths[0]} gives labels, so it does not translate; use `gtrans label`")
        for model, source in zip(self.models, paths, strict=True):
            _check_model(model, source, overrides, running.int8)
            model.to(self.device, torch.float16 if running.fp16 else torch.float32).make_generation_fast_()
        if running.int8:
            self.models = [frozen(model, Int8Linear) for model in self.models]

        words = self.task.target_dictionary
        self.generator = self.task.build_generator(self.models, generator_options(search, outputs, len(words) - 2))
        limits = limit_terms(search.max_len_a, search.max_len_b)
        self.generator.max_len_a, self.generator.max_len_b = limits
        self.source, self.target = load_codecs(data, config, self.task, running.bpe_codes)
        self.languages = (config.task.source_lang, config.task.target_lang)
        tag = bool(getattr(config.task, "encoder_langtok", None))
        self.max_source_length = int(min(model.encoder.max_positions() for model in self.models)) - tag
        self._seeds = random.Random(1 if outputs.seed is None else outputs.seed)
        self._hurry(running, bool(getattr(config.task, "decoder_langtok", False)))

    def _hurry(self, running: Running, has_prefix: bool) -> None:
        for flag, is_asked in (("--early-stop", running.early_stop), ("--shortlist", running.shortlist)):
            if is_asked and (has_prefix or not isinstance(self.generator, FastGenerator)):
                raise InputError(f"{flag} needs the fast search, which does not cover this model or these options")
        if running.early_stop:
            self.generator.stop_after = self.outputs.nbest
        if running.shortlist:
            if not all(hasattr(model.decoder, "mixer") for model in self.models) or running.int8:
                raise InputError("--shortlist is for GTrans, Admin and BART, without --int8")
            dictionaries = (self.source.dictionary, self.target.dictionary)
            table = learn_shortlist(Path(running.shortlist), [self.languages], *dictionaries)
            self.generator.shortlist = [torch.from_numpy(part).long().to(self.device) for part in table]

    def search(self, sources: Sequence[list[int]], batch_size: int) -> Iterator[dict[int, Found]]:
        lengths = list(map(len, sources))
        dataset = self.task.build_dataset_for_inference(list(map(torch.tensor, sources)), np.array(lengths))
        for places in batches_by_length(lengths, BATCH_TOKENS, batch_size, self.generator.beam_size):
            batch = dataset.collater([dataset[place] for place in places])
            limit = length_limit(self.generator, batch["net_input"]["src_tokens"])
            results = zip(batch["id"].tolist(), self._generate(batch), strict=True)
            yield {place: Found(found, len(found[0][0]) > limit) for place, found in results}

    def _generate(self, batch: dict[str, Any]) -> list[list[Scored]]:
        """Each sentence's best tokens and scores, fetched from the device together."""
        on_device = utils.apply_to_sample(lambda tensor: tensor.to(self.device), batch)
        # Samples follow from the seed alone, and the caller's own random numbers are left as they were.
        with utils.set_torch_seed(self._seeds.getrandbits(63)) if self.outputs.sampling else nullcontext():
            results = self.task.inference_step(self.generator, self.models, on_device)
        best = [found[: self.outputs.nbest] for found in results]
        tokens = iter(torch.cat([one["tokens"] for found in best for one in found]).tolist())
        scores = iter(torch.stack([one["score"] for found in best for one in found]).tolist())
        return [[(list(islice(tokens, len(one["tokens"]))), next(scores)) for one in found] for found in best]


def _check_model(model: Any, path: Path, overrides: Mapping[str, Any], int8: bool) -> None:
    if not hasattr(model, "encoder"):
        raise InputError(f"{path} is a language model, which does not translate")
    if not hasattr(model, "config_class"):
        if int8:
            raise InputError(f"--int8 needs one of this package's architectures, which {path} is not")
        return
    for name in overrides:
        if not hasattr(model.config, name) and name != "use_ema":
            hint = nearest(name, vars(model.config))
            raise InputError(f"--model-overrides: the model in {path} has no setting {name!r}{hint}")
