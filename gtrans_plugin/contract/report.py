"""Runs every check on one architecture, and says how each one went."""

import copy
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from fairseq.models import ARCH_MODEL_REGISTRY, FairseqEncoderDecoderModel, FairseqLanguageModel

from .. import user_code
from ..errors import InputError, nearest
from .cases import train
from .checks import checks_for


class Outcome(NamedTuple):
    promise: str
    problem: str | None


def case_of(flags: Sequence[str]) -> str:
    """Turns the flags of a model, as fairseq-train takes them, into a case."""
    words = [part for word in flags for part in (word.split("=", 1) if word.startswith("--arch=") else [word])]
    start = next((index for index, word in enumerate(words[:-1]) if word in ("--arch", "-a")), None)
    if start is None:
        raise InputError("give the model's flags after --, as in `-- --arch gtrans_v2_tiny`")
    architecture = words[start + 1]
    if architecture not in ARCH_MODEL_REGISTRY:
        hint = nearest(architecture, ARCH_MODEL_REGISTRY) if user_code.named() else "; give its --user-dir"
        raise InputError(f"there is no --arch {architecture}{hint}")
    if not issubclass(ARCH_MODEL_REGISTRY[architecture], FairseqEncoderDecoderModel | FairseqLanguageModel):
        raise InputError(f"--arch {architecture} is neither a translation model nor a language model")
    return " ".join([architecture, *words[:start], *words[start + 2 :]])


def outcomes(case: str, device: torch.device) -> Iterator[Outcome]:
    """Trains a small form of the model on a toy task, and gives each check a copy of it."""
    try:
        model = train(case).to(device)
    except InputError:
        raise
    except Exception as error:
        yield Outcome("It can be built and trained.", _described(error))
        return
    for check in checks_for(case):
        torch.manual_seed(0)
        try:
            check.run(case, copy.deepcopy(model))
        except Exception as error:
            yield Outcome(check.promise, _described(error))
        else:
            yield Outcome(check.promise, None)


def _described(error: Exception) -> str:
    """Gives the message, with the last line of the user's own code that led to it."""
    text = " ".join(str(error).split())
    text = text if isinstance(error, AssertionError) and text else f"{type(error).__name__}: {text}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if user_code.named() in Path(frame.filename).parents]
    return f"{own[-1].filename}, line {own[-1].lineno}: {text}" if own else text
