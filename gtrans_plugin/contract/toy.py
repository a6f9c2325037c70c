"""A toy task of 16 words, and models, batches and losses for it, made from flags as fairseq-train makes them."""

import copy
from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from fairseq import options, utils
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.models import ARCH_MODEL_REGISTRY, FairseqLanguageModel
from fairseq.tasks.language_modeling import LanguageModelingConfig, LanguageModelingTask
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import Tensor

from ..criterions import FusedProbabilityCriterion

Batch = dict[str, Any]
Pair = tuple[Tensor, Tensor]


def make_task(words: int = 16) -> TranslationTask:
    dictionary = Dictionary()
    for word in range(words):
        dictionary.add_symbol(f"w{word}")
    return TranslationTask(TranslationConfig(), dictionary, dictionary)


TASK = make_task()
LM_TASK = LanguageModelingTask(LanguageModelingConfig(), TASK.target_dictionary)


def is_language_model(architecture: str) -> bool:
    return issubclass(ARCH_MODEL_REGISTRY[architecture], FairseqLanguageModel)


def task_for(architecture: str) -> Any:
    return LM_TASK if is_language_model(architecture) else TASK


def parse(flags: str) -> Namespace:
    return copy.deepcopy(_parse(*flags.split()))


@cache  # fairseq takes longer to build its parser than most checks take
def _parse(*words: str) -> Namespace:
    task = ["--task", "language_modeling"] if is_language_model(words[words.index("--arch") + 1]) else []
    return options.parse_args_and_arch(options.get_training_parser(), ["data", *task, *words])


def build(flags: str, task: Any = None) -> Any:
    args = parse(flags)
    return (task or task_for(args.arch)).build_model(args).eval()


@torch.no_grad()
def shake(model: Any) -> Any:
    """Moves every weight off its start, where zeros and ones would hide mistakes."""
    for name, parameter in model.named_parameters():
        scale = 3.0 if "scores" in name else 0.5 if "gates" in name else 0.1
        parameter.add_(torch.randn_like(parameter) * scale)
    return model


def make_pairs(count: int, task: Any = TASK, counting: bool = False) -> list[Pair]:
    """Makes random sentences of several lengths. The target is the source reversed, and a word shorter if long.

    With `counting`, each word follows from the one before, so a language model has something to learn.
    """
    pairs = []
    for length in torch.randint(1, 7, (count,)).tolist():
        words = torch.randint(4, len(task.source_dictionary), (length,))
        if counting:
            words = 4 + (words[0] + torch.arange(length)) % (len(task.source_dictionary) - 4)
        end = torch.tensor([task.source_dictionary.eos()])
        pairs.append((torch.cat([words, end]), torch.cat([words.flip(0)[:5], end])))
    return pairs


def collate(pairs: Sequence[Pair], device: torch.device | str = "cpu", task: Any = TASK, **padding: bool) -> Batch:
    sources, targets = zip(*pairs, strict=True)
    sizes = [[len(sentence) for sentence in side] for side in (sources, targets)]
    dictionary = task.source_dictionary
    dataset = LanguagePairDataset(sources, sizes[0], dictionary, targets, sizes[1], dictionary, **padding)
    batch = dataset.collater([dataset[index] for index in range(len(pairs))])
    return utils.apply_to_sample(lambda tensor: tensor.to(device), batch)


def make_batch(count: int = 8, counting: bool = False, **options: Any) -> Batch:
    return collate(make_pairs(count, counting=counting), **options)


def inputs_of(model: Any, batch: Batch) -> dict[str, Tensor]:
    """A language model reads the target alone."""
    inputs = batch["net_input"]
    return inputs if hasattr(model, "encoder") else {"src_tokens": inputs["prev_output_tokens"]}


def log_probs(model: Any, batch: Batch) -> Tensor:
    """Gives the predictions [real target tokens, vocabulary]."""
    every = model.get_normalized_probs(model(**inputs_of(model, batch)), log_probs=True)
    return every[batch["target"] != TASK.target_dictionary.pad()]


def loss_of(model: Any, batch: Batch, **options: Any) -> Tensor:
    batch = batch | {"net_input": inputs_of(model, batch)}
    return FusedProbabilityCriterion(TASK, **{"label_smoothing": 0.1, **options})(model, batch)[0]


def gradients(model: Any, loss: Tensor) -> dict[str, Tensor]:
    model.zero_grad()
    loss.backward()
    return {name: one.grad.clone() for name, one in model.named_parameters() if one.grad is not None}
