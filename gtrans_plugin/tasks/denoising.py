"""`--task bart_denoising`: pretraining on text from `gtrans prepare`, with a sentence on each line."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import Dictionary, LanguagePairDataset, TokenBlockDataset, data_utils
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.modules import FairseqDropout
from fairseq.tasks import FairseqTask, register_task
from omegaconf import II, MISSING
from torch import Tensor, nn

from ..errors import InputError
from ..nn.dropout import Dropout
from ..store.vocabulary import MASK, load_dictionary
from .noise import Noise, mask_half

BreakMode: Any = ChoiceEnum(["complete_doc", "eos"])
Objective: Any = ChoiceEnum(["denoising", "language_model", "masked_seq2seq"])


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class BartDenoisingConfig(FairseqDataclass):
    data: str = _option(MISSING, "a data folder in one language; join several with ':' to take one each epoch")
    tokens_per_sample: int = _option(512, "the longest sample, with <s> and </s>")
    sample_break_mode: BreakMode = _option("complete_doc", "a sample is whole sentences of one document, or one line")
    text_infilling: float = _option(Noise.text_infilling, "share of the tokens in spans that each become one mask")
    span_length: float = _option(Noise.span_length, "mean of the spans' Poisson lengths; a span of 0 inserts a mask")
    token_masking: float = _option(Noise.token_masking, "share of the tokens that become a mask")
    token_deletion: float = _option(Noise.token_deletion, "share of the tokens that are deleted")
    sentence_permutation: float = _option(Noise.sentence_permutation, "chance that a sample's sentences are shuffled")
    document_rotation: float = _option(Noise.document_rotation, "chance that a sample starts at a random token")
    seed: int = II("common.seed")
    dataset_impl: Any = II("dataset.dataset_impl")
    objective: Objective = _option("denoising", "undo the noises, or one of the paper's two baselines")
    final_without_dropout: float = _option(0.0, "this last share of --max-update has no dropout; the paper's is 0.1")
    max_update: int = II("optimization.max_update")


class DenoisingDataset(LanguagePairDataset):
    """Each block of sentences as the objective's source and target, both as `<s> ... </s>`."""

    def __init__(self, blocks: TokenBlockDataset, dictionary: Dictionary, noise: Noise, config: BartDenoisingConfig):
        sizes = np.array(blocks.sizes, dtype=np.int64) + 1
        super().__init__(blocks, sizes, dictionary, blocks, sizes, dictionary, left_pad_source=False)
        self.noise, self.seed, self.limit = noise, config.seed, config.tokens_per_sample
        self.objective = str(config.objective)
        self.epoch = 1

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        block, dictionary = self.src[index].numpy(), self.src_dict
        sentences = [line[:-1] for line in np.split(block, np.flatnonzero(block == dictionary.eos())[:-1] + 1)]
        random = np.random.default_rng([self.seed, self.epoch, index])
        target, mask = np.concatenate(sentences), dictionary.index(MASK)
        if self.objective == "language_model":
            source = target[:0]
        elif self.objective == "masked_seq2seq":
            source, target = mask_half(target, mask, random)
        else:
            source = self.noise(sentences, mask, random)[: self.limit - 2]  # spans of 0 add tokens
        return {"id": index, "source": self._framed(source), "target": self._framed(target)}

    def _framed(self, tokens: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate([[self.src_dict.bos()], tokens, [self.src_dict.eos()]]))

    def ordered_indices(self) -> np.ndarray:
        indices = super().ordered_indices()
        return indices[self.src_sizes[indices] > 2]  # a blank line is no sample


@register_task("bart_denoising", dataclass=BartDenoisingConfig)
class BartDenoisingTask(FairseqTask):
    """Trains a model to restore text from its noised form, which is new in each epoch."""

    def __init__(self, cfg: BartDenoisingConfig, dictionary: Dictionary) -> None:
        super().__init__(cfg)
        if cfg.tokens_per_sample < 3:
            raise InputError(f"--tokens-per-sample must be at least 3, not {cfg.tokens_per_sample}")
        self.noise = Noise(**{item.name: getattr(cfg, item.name) for item in fields(Noise)})
        if str(cfg.objective) != "denoising" and self.noise != Noise():
            raise InputError(f"the noises' flags have no use with --objective {cfg.objective}")
        if not 0 <= cfg.final_without_dropout <= 1:
            raise InputError(f"--final-without-dropout must be from 0 to 1, not {cfg.final_without_dropout}")
        if cfg.final_without_dropout and not cfg.max_update:
            raise InputError("--final-without-dropout needs --max-update, the length of the run")
        self.dictionary = dictionary
        self.mask_idx = dictionary.add_symbol(MASK)

    @classmethod
    def setup_task(cls, cfg: BartDenoisingConfig, **_: Any) -> "BartDenoisingTask":
        return cls(cfg, load_dictionary(Path(utils.split_paths(cfg.data)[0]), None))

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **_: Any) -> None:
        folders = utils.split_paths(self.cfg.data)
        stem = Path(folders[(epoch - 1) % len(folders)], split)
        lines = data_utils.load_indexed_dataset(str(stem), self.dictionary, self.cfg.dataset_impl, combine=combine)
        if lines is None:
            raise InputError(f"there is no {stem}.idx; make it with `gtrans prepare`, without --target-lang")
        pad, eos, mode = self.dictionary.pad(), self.dictionary.eos(), str(self.cfg.sample_break_mode)
        blocks = TokenBlockDataset(lines, lines.sizes, self.cfg.tokens_per_sample - 1, pad, eos, mode)
        self.datasets[split] = DenoisingDataset(blocks, self.dictionary, self.noise, self.cfg)

    def train_step(
        self, sample: Any, model: nn.Module, criterion: Any, optimizer: Any, update_num: int, *args: Any, **kwargs: Any
    ) -> Any:
        share = self.cfg.final_without_dropout
        if share and update_num >= self.cfg.max_update - round(share * self.cfg.max_update):
            _switch_dropout_off(model)
        return super().train_step(sample, model, criterion, optimizer, update_num, *args, **kwargs)

    def build_dataset_for_inference(self, src_tokens: list[Tensor], src_lengths: list[int], **_: Any) -> Any:
        return LanguagePairDataset(src_tokens, src_lengths, self.dictionary, left_pad_source=False)

    def max_positions(self) -> tuple[int, int]:
        return self.cfg.tokens_per_sample, self.cfg.tokens_per_sample

    @property
    def source_dictionary(self) -> Dictionary:
        return self.dictionary

    @property
    def target_dictionary(self) -> Dictionary:
        return self.dictionary


def _switch_dropout_off(model: nn.Module) -> None:
    """Sets each rate to 0. `eval()` would also put fairseq's layers on a path without gradients."""
    for module in model.modules():
        if isinstance(module, FairseqDropout | nn.Dropout):
            module.p = 0.0
        elif isinstance(module, Dropout):
            module.rate = 0.0
