"""The options of translation, each declared once. Those that a model folder stores are in `store/settings.py`."""

import argparse
import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import regex

from ..errors import InputError
from ..options import COUNT, PATH, POSITIVE, SWITCH, Kind, Options, flag, flag_name, number, text, whole
from ..store.folder import PathLike
from ..store.settings import Decoding, TextRules

_EXAMPLE = "like \"{'group_mix': 'logit'}\""


def _dictionary(written: str) -> dict[str, Any]:
    try:
        value = ast.literal_eval(written)
    except (ValueError, SyntaxError):
        value = None
    if not DICTIONARY.allows(value):
        raise argparse.ArgumentTypeError(f"must be {DICTIONARY.description}")
    return value


def _are_patterns(value: Any) -> bool:
    patterns = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(getattr(one, "pattern", one), str) for one in patterns)


DICTIONARY = Kind(
    f"a dictionary, {_EXAMPLE}",
    lambda value: isinstance(value, Mapping) and all(isinstance(name, str) for name in value),
    {"type": _dictionary, "metavar": "DICT"},
)
PATTERNS = Kind("a regular expression or a list of them", _are_patterns, {"action": "append", "metavar": "REGEX"})
FILE = PATH._replace(parser_options={"type": Path, "metavar": "F"})
CORPUS = PATH._replace(parser_options={"type": Path, "metavar": "CORPUS"})
FOLDER = PATH._replace(parser_options={"type": Path, "metavar": "DATA"})
SHARE = number("above 0 and at most 1", lambda share: 0 < share <= 1, "P")


@dataclass
class Reading(Options):
    """What every command that runs a model on text takes."""

    source_lang: str | None = flag(None, text("LANG"), "the input's language, for a multilingual model", "-s")
    target_lang: str | None = flag(None, text("LANG"), "the language to write, for a multilingual model", "-t")
    cpu: bool = flag(False, SWITCH, "do not use a GPU")
    bpe_codes: PathLike | None = flag(
        None, FILE, "subword-nmt's codes, for data from fairseq-preprocess", needs_torch=True
    )


@dataclass
class EngineOptions(Reading):
    """How the model is loaded and run. An ONNX export refuses those that need torch."""

    batch_size: int | None = flag(None, COUNT, "the most sentences in a batch (default: 64, and up to 512 on a GPU)")
    max_tokens: int | None = flag(None, COUNT, "the most source subwords in a batch (default: 4096, and more on a GPU)")
    ema: bool = flag(False, SWITCH, "use the moving average that --store-ema saved", needs_torch=True)
    fp16: bool = flag(False, SWITCH, "compute in half precision, for a GPU", needs_torch=True)
    int8: bool = flag(False, SWITCH, "use 8-bit matrix products, on the CPU", needs_torch=True)
    early_stop: bool = flag(False, SWITCH, "end a search once no unfinished hypothesis is likely to win")
    shortlist: PathLike | None = flag(
        None, FOLDER, "score only the likely words, which are learned from this data folder", needs_torch=True
    )
    model_overrides: Mapping[str, Any] | None = flag(
        None, DICTIONARY, f"settings of the model to change, {_EXAMPLE}", needs_torch=True
    )
    encoder_groups: int | None = flag(None, COUNT, "use only GTrans's lowest N encoder groups", needs_torch=True)
    decoder_groups: str | None = flag(
        None, text("LIST"), "predict from these decoder groups only, like 1,2", needs_torch=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.int8 and self.fp16:
            raise InputError("--int8 and --fp16 exclude each other")

    def overrides(self) -> dict[str, Any]:
        """The model's settings to change, with the choice of groups."""
        groups = {"encoder_groups": self.encoder_groups, "decoder_groups": self.decoder_groups}
        return {**(self.model_overrides or {}), **{name: one for name, one in groups.items() if one is not None}}


@dataclass
class Wording(Options):
    """The user's own rules for what a translation must contain."""

    keep: str | Sequence[str] | None = flag(None, PATTERNS, "copy what this pattern matches; it may be given again")
    glossary: PathLike | None = flag(None, FILE, "a TSV or CSV file of terms and the translations to use for them")
    memory: PathLike | None = flag(None, CORPUS, "a corpus of approved translations, used wherever a source matches")
    columns: str | None = flag(
        None, text("SOURCE,TARGET"), "the two columns of the glossary or the memory, by name or by number from 1"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns and not (self.glossary or self.memory):
            raise InputError("--columns has no use without --glossary or --memory")

    def patterns(self) -> list[regex.Pattern[str]]:
        given: Any = self.keep if isinstance(self.keep, list | tuple) else [self.keep] if self.keep else []
        try:
            return [regex.compile(getattr(one, "pattern", one), getattr(one, "flags", 0)) for one in given]
        except regex.error as error:
            raise InputError(f"--keep {error.pattern!r} is not a regular expression: {error}") from None


@dataclass
class Outputs(Options):
    """How many translations a line gets, and whether they are searched for or drawn."""

    nbest: int = flag(1, COUNT, "give N translations of each line, best first")
    sampling: bool = flag(False, SWITCH, "draw --nbest translations at random, in place of a search", needs_torch=True)
    sampling_topk: int | None = flag(None, COUNT, "draw from the N likeliest subwords")
    sampling_topp: float | None = flag(None, SHARE, "draw from the likeliest subwords whose probabilities sum to P")
    temperature: float = flag(1.0, POSITIVE, "a value above 1 flattens the probabilities", needs_torch=True)
    seed: int | None = flag(None, whole("a whole number", lambda _: True), "the seed of the samples (default: 1)")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("sampling_topk", "sampling_topp", "seed"):
            if getattr(self, name) is not None and not self.sampling:
                raise InputError(f"{flag_name(name)} has no use without --sampling")
        if self.sampling_topk is not None and self.sampling_topp is not None:
            raise InputError("--sampling-topk and --sampling-topp exclude each other")

    def fitted(self, search: Decoding, beam_is_given: bool) -> Decoding:
        """A beam that the caller has not chosen grows to `nbest`. Each of fairseq's beams draws one sample."""
        if beam_is_given and (search.beam != self.nbest if self.sampling else search.beam < self.nbest):
            problem = "--sampling draws --nbest samples" if self.sampling else f"it is below --nbest {self.nbest}"
            raise InputError(f"leave out --beam {search.beam}: {problem}")
        return replace(search, beam=self.nbest if self.sampling else max(search.beam, self.nbest))


# `Translator`'s keywords and the flags of `gtrans translate`, under the titles that its help gives them.
TRANSLATION_OPTIONS: dict[str, type[Options]] = {
    "the search (a model folder may have other defaults)": Decoding,
    "the text": TextRules,
    "your own wording": Wording,
    "several translations": Outputs,
    "the model": EngineOptions,
}


def option_names() -> list[str]:
    return [item.name for group in TRANSLATION_OPTIONS.values() for item in fields(group) if item.metadata["help"]]
