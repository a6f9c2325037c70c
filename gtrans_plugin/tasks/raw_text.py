"""`--bpe gtrans`: a folder's own tokenisers, for `fairseq-interactive` and `from_pretrained`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass
from omegaconf import II

from ..store.vocabulary import load_codec
from ..text.words import as_source

NAME = "gtrans"


@dataclass
class RawTextConfig(FairseqDataclass):
    data: str = II("task.data")
    source_lang: Any = II("task.source_lang")
    target_lang: Any = II("task.target_lang")


def raw_text_settings(data: str, task: Any) -> dict[str, Any]:
    """The `bpe` section of fairseq's config, for the languages of a `task` section."""
    return {"_name": NAME, "data": data} | {side: getattr(task, side, None) for side in ("source_lang", "target_lang")}


@register_bpe(NAME, dataclass=RawTextConfig)
class RawText:
    """Turns text into symbols and back. Unlike fairseq's own, it may have a tokeniser for each side."""

    def __init__(self, cfg: RawTextConfig) -> None:
        folder = Path(utils.split_paths(cfg.data)[0])
        self.source, self.target = load_codec(folder, cfg.source_lang), load_codec(folder, cfg.target_lang)

    def encode(self, line: str) -> str:
        return " ".join(self.source.dictionary[index] for index in self.source.encode([as_source(line)])[0][:-1])

    def decode(self, symbols: str) -> str:
        known = self.target.dictionary.indices
        return self.target.decode(known[symbol] for symbol in symbols.split(" ") if symbol in known)
