"""The search's options, checked, in the form that fairseq takes."""

import math
from argparse import Namespace
from dataclasses import dataclass

from ..checkpoints.folder import Decoding
from ..errors import InputError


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
        if value is not None and value < 1:
            raise InputError(f"{flag} must be at least 1, not {value}")


def generator_options(search: Decoding, outputs: Outputs, beam_is_given: bool, words: int) -> Namespace:
    """A beam that the caller has not chosen grows to `nbest`. Each of fairseq's beams draws one sample."""
    require_counts({"--beam": search.beam, "--max-len-b": search.max_len_b})
    if beam_is_given and (search.beam != outputs.nbest if outputs.sampling else search.beam < outputs.nbest):
        problem = "--sampling draws --nbest samples" if outputs.sampling else f"it is below --nbest {outputs.nbest}"
        raise InputError(f"leave out --beam {search.beam}: {problem}")
    if outputs.nbest >= words:
        raise InputError(f"--nbest {outputs.nbest} must be below the {words} words of the vocabulary")
    return Namespace(
        beam=outputs.nbest if outputs.sampling else max(search.beam, outputs.nbest),
        lenpen=search.lenpen,
        no_repeat_ngram_size=search.no_repeat_ngram_size,
        sampling=outputs.sampling,
        sampling_topk=min(outputs.sampling_topk or -1, words),
        sampling_topp=outputs.sampling_topp or -1.0,
        temperature=outputs.temperature,
    )
