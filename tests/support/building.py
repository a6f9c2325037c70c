"""Models, batches and criteria, made from flags as fairseq-train makes them."""

import copy
from functools import cache

import pytest
import torch
from fairseq import options, utils
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.models import ARCH_MODEL_REGISTRY, FairseqLanguageModel
from fairseq.tasks.language_modeling import LanguageModelingConfig, LanguageModelingTask
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from gtrans_plugin.criterions import FusedProbabilityCriterion

needs_gpu = pytest.mark.cuda  # conftest.py leaves these out without a GPU

SIZE = """--encoder-embed-dim 16 --encoder-ffn-embed-dim 24 --encoder-attention-heads 2
    --decoder-attention-heads 2 --encoder-layers 5 --decoder-layers 5 --dropout 0"""


def make_task(words=16):
    dictionary = Dictionary()
    for word in range(words):
        dictionary.add_symbol(f"w{word}")
    return TranslationTask(TranslationConfig(), dictionary, dictionary)


TASK = make_task()
LM_TASK = LanguageModelingTask(LanguageModelingConfig(), TASK.target_dictionary)


def is_language_model(architecture):
    return issubclass(ARCH_MODEL_REGISTRY[architecture], FairseqLanguageModel)


def task_for(architecture):
    return LM_TASK if is_language_model(architecture) else TASK


def parse(flags):
    return copy.deepcopy(_parse(*flags.split()))


@cache  # fairseq takes longer to build its parser than most tests take
def _parse(*words):
    task = ["--task", "language_modeling"] if is_language_model(words[words.index("--arch") + 1]) else []
    return options.parse_args_and_arch(options.get_training_parser(), ["data", *task, *words])


def build(flags, task=None):
    args = parse(flags)
    return (task or task_for(args.arch)).build_model(args).eval()


def shake(model):
    """Moves every weight off its start, where zeros and ones would hide mistakes."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            scale = 3.0 if "scores" in name else 0.5 if "gates" in name else 0.1
            parameter.add_(torch.randn_like(parameter) * scale)
    return model


def make_pairs(count, task=TASK, counting=False):
    """Random sentences of several lengths. The target is the source reversed, and a word shorter if long.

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


def collate(pairs, device="cpu", task=TASK, **padding):
    sources, targets = zip(*pairs, strict=True)
    sizes = [[len(sentence) for sentence in side] for side in (sources, targets)]
    dictionary = task.source_dictionary
    dataset = LanguagePairDataset(sources, sizes[0], dictionary, targets, sizes[1], dictionary, **padding)
    batch = dataset.collater([dataset[index] for index in range(len(pairs))])
    return utils.apply_to_sample(lambda tensor: tensor.to(device), batch)


def make_batch(count=8, counting=False, **options):
    return collate(make_pairs(count, counting=counting), **options)


def inputs_of(model, batch):
    """A language model reads the target alone."""
    inputs = batch["net_input"]
    return inputs if hasattr(model, "encoder") else {"src_tokens": inputs["prev_output_tokens"]}


def log_probs(model, batch):
    """[real target tokens, vocabulary]"""
    every = model.get_normalized_probs(model(**inputs_of(model, batch)), log_probs=True)
    return every[batch["target"] != TASK.target_dictionary.pad()]


def loss_of(model, batch, **options):
    batch = batch | {"net_input": inputs_of(model, batch)}
    return FusedProbabilityCriterion(TASK, **{"label_smoothing": 0.1, **options})(model, batch)[0]


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
