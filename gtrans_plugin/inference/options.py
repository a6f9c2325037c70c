"""The search's options, checked, in the form that fairseq takes."""

import math
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from ..errors import InputError
from ..search.limits import check_beam
from ..store.folder import PathLike, as_path
from ..store.settings import Decoding


@dataclass
class Running:
    """How the model is loaded and run."""

    source_lang: str | None = None
    target_lang: str | None = None
    cpu: bool = False
    fp16: bool = False
    int8: bool = False
    ema: bool = False
    model_overrides: Mapping[str, Any] | None = None
    bpe_codes: PathLike | None = None
    early_stop: bool = False
    shortlist: PathLike | None = None

    def __post_init__(self) -> None:
        if self.int8 and self.fp16:
            raise InputError("--int8 and --fp16 exclude each other")
        if not isinstance(self.model_overrides or {}, Mapping):
            raise InputError("--model-overrides must be a dictionary, like {'group_mix': 'logit'}")
        self.bpe_codes, self.shortlist = (path and as_path(path) for path in (self.bpe_codes, self.shortlist))


@dataclass
class Outputs:
    """How many translations a line gets, and whether they are searched for or drawn."""

    nbest: int = 1
    sampling: bool = False
    sampling_topk: int | None = None
    sampling_topp: float | None = None
    temperature: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        _require_numbers({"--sampling-topp": self.sampling_topp, "--temperature": self.temperature})
        if not isinstance(self.seed or 0, Integral):
            raise InputError(f"--seed must be a whole number, not {self.seed!r}")
        for name in ("sampling_topk", "sampling_topp", "seed"):
            if getattr(self, name) is not None and not self.sampling:
                raise InputError(f"--{name.replace('_', '-')} has no use without --sampling")
        if self.sampling_topk is not None and self.sampling_topp is not None:
            raise InputError("--sampling-topk and --sampling-topp exclude each other")
        if self.sampling_topp is not None and not 0 < self.sampling_topp <= 1:
            raise InputError(f"--sampling-topp must be above 0 and at most 1, not {self.sampling_topp}")
        if not 0 < self.temperature < math.inf:
            raise InputError(f"--temperature must be above 0, not {self.temperature}")
        require_counts({"--nbest": self.nbest, "--sampling-topk": self.sampling_topk})


def require_counts(values: dict[str, int | None]) -> None:
    for flag, value in values.items():
        if value is not None and not isinstance(value, Integral):
            raise InputError(f"{flag} must be a whole number, not {value!r}")
        if value is not None and value < 1:
            raise InputError(f"{flag} must be at least 1, not {value}")


def _require_numbers(values: dict[str, float | None]) -> None:
    for flag, value in values.items():
        if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
            raise InputError(f"{flag} must be a number, not {value!r}")


def checked(search: Decoding, outputs: Outputs, beam_is_given: bool) -> Decoding:
    """A beam that the caller has not chosen grows to `nbest`. Each of fairseq's beams draws one sample."""
    require_counts({"--beam": search.beam, "--max-len-b": search.max_len_b})
    require_counts({"--no-repeat-ngram-size": search.no_repeat_ngram_size or None})
    _require_numbers({"--lenpen": search.lenpen, "--max-len-a": search.max_len_a})
    if abs(search.lenpen) > 10 or (search.max_len_a or 0) < 0:
        raise InputError("--lenpen must be from -10 to 10, and --max-len-a at least 0")
    if beam_is_given and (search.beam != outputs.nbest if outputs.sampling else search.beam < outputs.nbest):
        problem = "--sampling draws --nbest samples" if outputs.sampling else f"it is below --nbest {outputs.nbest}"
        raise InputError(f"leave out --beam {search.beam}: {problem}")
    check_beam(search.beam)
    return replace(search, beam=outputs.nbest if outputs.sampling else max(search.beam, outputs.nbest))


def generator_options(search: Decoding, outputs: Outputs, words: int) -> Namespace:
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
