"""A case is an architecture's name and some flags, as one text. This file shrinks a case, varies it and trains it."""

from argparse import ArgumentParser
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

import torch
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY

from ..errors import InputError
from ..models.base import ConfiguredModel
from ..models.bytenet import ByteNetModel
from ..models.config import Config
from ..models.matching import flag_names
from ..options import SWITCH, flag_name
from .toy import Batch, build, is_language_model, loss_of, make_batch

# Each architecture is shrunk by those of these flags that it has.
SMALL = {
    "encoder_embed_dim": 32,
    "encoder_ffn_embed_dim": 48,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_layers": 3,
    "decoder_layers": 3,
    "encoder_group_layers": 2,
    "decoder_group_layers": 2,
    "source_layers": 2,
    "inner_dim": 20,
    "max_dilation": 4,
    "embed_dim": 24,
    "hidden_dim": 48,
    "maxout_dim": 24,
    "output_dim": 32,
    "gru_init": "scaled",
    "dropout": 0,
    "head_dropout": 0,
}
# In fairseq's own models, these do not follow from the ones above.
SMALL_IN_FAIRSEQ = {"decoder_embed_dim": 32, "decoder_ffn_embed_dim": 48}
NO_NOISE = ("attention_dropout", "activation_dropout", "encoder_layerdrop", "decoder_layerdrop")
UPDATES, MOST_UPDATES = 100, 300


def family_of(case: str) -> Any:
    return ARCH_MODEL_REGISTRY[case.split()[0]]


def is_configured(case: str) -> bool:
    """Tells whether the model derives from one of this package's."""
    return issubclass(family_of(case), ConfiguredModel)


def translates(case: str) -> bool:
    return not is_language_model(case.split()[0])


@cache
def config_of(case: str) -> Config:
    """Gives the settings of one of our kind of model, without the time that fairseq's whole parser takes."""
    architecture, *flags = case.split()
    parser = ArgumentParser(prog="gtrans contract", allow_abbrev=False)
    family_of(case).add_args(parser)
    args = parser.parse_known_args(flags)[0]  # the length limits are the task's flags
    ARCH_CONFIG_REGISTRY[architecture](args)
    return family_of(case).config_class.from_args(args)


def shrunk(case: str) -> str:
    """Gives the case at a small size and without dropout. Its own flags win."""
    architecture, *flags = case.split()
    if is_configured(case):
        config = config_of(case)
        names = vars(config).keys() - config.idle_flags().keys()
        values = SMALL | {name: 0 for name in NO_NOISE if getattr(config, name, 0)}
    else:
        names, values = set(flag_names(architecture)), SMALL | SMALL_IN_FAIRSEQ | dict.fromkeys(NO_NOISE, 0)
    sizes = [f"{flag_name(name)} {value}" for name, value in values.items() if name in names]
    return " ".join([architecture, *sizes, *flags])


def small(case: str) -> str:
    return f"--arch {shrunk(case)}"


@cache
def _training_batches(counting: bool) -> list[Batch]:
    torch.manual_seed(1)
    return [make_batch(32, counting=counting) for _ in range(MOST_UPDATES)]


def train(case: str) -> Any:
    """Trains the small model until its output depends on the source and the prefix."""
    batches = _training_batches(counting=not translates(case))
    torch.manual_seed(1)
    model = build(small(case)).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=4e-3, fused=True)
    is_slow = isinstance(model, ByteNetModel) or not is_configured(case)  # reversing is hard for these
    for batch in batches[: MOST_UPDATES if is_slow else UPDATES]:
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
    return model.eval()


def with_flag(case: str, name: str, value: Any) -> str:
    return f"{case} {flag_name(name)} {'' if value is True else value}"


def flag_changes(case: str, without: Collection[str] = ()) -> Iterator[tuple[str, str, Any]]:
    """Gives each flag with another value, after the case with one other flag, if it needs that to have an effect."""
    changes = list(_other_values(config_of(shrunk(case))))
    cases = [case, *(with_flag(case, *change) for change in changes)]
    for name, value in changes:
        if name not in without:
            yield next((one for one in cases if _has_effect(one, name, value)), case), name, value


def _other_values(config: Config) -> Iterator[tuple[str, Any]]:
    """Gives each flag with other values than it has, unless it needs a file or a corpus."""
    for item in fields(config):
        kind, value = item.metadata["kind"], getattr(config, item.name)
        options = kind.parser_options
        others: Any
        if (facts := config.facts()[item.name]).needs_file or facts.needs_corpus:
            others = []
        elif options.get("type") is int:
            others = [1 if value is None else value // 2 or 2]
        elif options.get("type") is float:
            others = [0.25 if kind.allows(0.25) else 1.5]
        else:
            others = [True] if kind is SWITCH else options.get("choices", ["1"] if kind.allows("1") else [])
        yield from ((item.name, other) for other in others if other != value)


def _has_effect(case: str, name: str, value: Any) -> bool:
    with suppress(InputError):  # the case's own flag has none, or this one needs another
        return name not in config_of(case).idle_flags() and bool(config_of(shrunk(with_flag(case, name, value))))
    return False
