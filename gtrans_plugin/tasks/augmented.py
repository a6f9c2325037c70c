"""`--task augmented_translation`: fairseq's `translation`, on training pairs that are different in each epoch."""

import logging
import math
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import II

from ..errors import InputError
from ..options import flag_name
from ..store.checkpoint import TRAINING_TASK
from ..store.vocabulary import load_codec
from ..text.augmentation import TASK, Augmentation
from ..text.languages import base_language
from ..text.lexicon import Lexicon
from ..text.tokenizers import CODES_FILE, has_tokenizer, load_tokenizer
from .augmented_pairs import REVERSED, AugmentedPairs, Augmenter

logger = logging.getLogger(__name__)


# The options without their checks, since fairseq makes a config first and fills it in later.
_Flags: Any = make_dataclass(
    "_Flags",
    [(item.name, item.type, field(default=item.default, metadata=item.metadata)) for item in fields(Augmentation)],
)


@dataclass
class AugmentedTranslationConfig(_Flags, TranslationConfig):
    seed: int = II("common.seed")
    max_epoch: int = II("optimization.max_epoch")
    max_update: int = II("optimization.max_update")
    stop_time_hours: float = II("optimization.stop_time_hours")


@register_task(TASK, dataclass=AugmentedTranslationConfig)
class AugmentedTranslationTask(TranslationTask):
    """Its datasets stay as they were prepared. Only the trainer's batches are drawn from an altered form."""

    def __init__(self, cfg: AugmentedTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.options = options = Augmentation.from_args(cfg)
        for name in ("load_alignments", "num_batch_buckets"):
            if getattr(cfg, name):
                raise InputError(f"{flag_name(name)} does not suit --task {TASK}, which changes the pairs' lengths")
        self.folder, self.languages = Path(utils.split_paths(cfg.data)[0]), (cfg.source_lang, cfg.target_lang)
        if options.both_directions and (src_dict != tgt_dict or self._has_two_tokenizers()):
            raise InputError("--both-directions needs one dictionary and one tokeniser for both languages")
        if options.both_directions and not (cfg.max_epoch or cfg.max_update or cfg.stop_time_hours):
            raise InputError(
                "--both-directions is a share of the run: give --max-update, --max-epoch or --stop-time-hours"
            )
        self.seconds = 0.0  # of training; `hooks/training.py` keeps it up to date
        self.reverses = bool(options.both_directions)
        self._augmenter: Augmenter | None = None
        self._batches: Any = None

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model = super().build_model(cfg, from_checkpoint)
        prefixes = (getattr(getattr(model, "config", None), f"{side}_prefix", "") for side in ("source", "target"))
        if self.options.both_directions and any("{" in (prefix or "") for prefix in prefixes):
            raise InputError("--both-directions does not suit a model that puts its languages' tags before the text")
        return model

    def load_dataset(self, split: str, *args: Any, **kwargs: Any) -> None:
        super().load_dataset(split, *args, **kwargs)
        self._augmenter = None  # each shard is measured by itself, so that a resumed run draws the same pairs

    def get_batch_iterator(self, dataset: Any, **settings: Any) -> Any:
        # Only the training's own call has this setting. The dataset would not tell, under `--valid-subset train`.
        if "update_epoch_batch_itr" not in settings or not self.options.methods:
            return super().get_batch_iterator(dataset, **settings)
        self._augmenter = self._augmenter or Augmenter(self.options, self._lexicons(), dataset)
        seeds = self.cfg.seed, settings["epoch"]
        pairs = AugmentedPairs(dataset, self._augmenter, seeds, settings["max_positions"], self.reverses)
        self._batches = super().get_batch_iterator(pairs, **settings | {"disable_iterator_cache": True})
        return self._batches

    def train_step(
        self, sample: Any, model: Any, criterion: Any, optimizer: Any, update_num: int, *args: Any, **kwargs: Any
    ) -> Any:
        if self.reverses and self._share_done(update_num) >= self.options.both_directions:
            self.reverses = False
            logger.info("from here on, only %s to %s is trained", *self.languages)
        forward = {name: value for name, value in sample.items() if name != REVERSED}
        batch = sample.get(REVERSED, forward) if self.reverses else forward
        return super().train_step(batch, model, criterion, optimizer, update_num, *args, **kwargs)

    def _share_done(self, updates: int) -> float:
        """Tells how near the run is to the first of its limits."""
        cfg, batches = self.cfg, self._batches
        epochs = batches.epoch - 1 + (batches.iterations_in_epoch - 1) / len(batches)
        progress = (updates, cfg.max_update), (epochs, cfg.max_epoch), (self.seconds / 3600, cfg.stop_time_hours)
        return max(done / (limit or math.inf) for done, limit in progress)

    def _has_two_tokenizers(self) -> bool:
        own = [language for language in self.languages if has_tokenizer(self.folder, language)]
        files = [load_tokenizer(self.folder, language).files for language in own]
        return any(other != files[0] for other in files[1:])

    def _lexicons(self) -> list[Lexicon]:
        """Gives the source's and the target's. Reversing needs none, and so works on any data folder."""
        needing = [name for name in self.options.methods if name != "both_directions"]
        if not needing:
            return []
        folder, languages = self.folder, self.languages
        if not (all(has_tokenizer(folder, language) for language in languages) or (folder / CODES_FILE).is_file()):
            raise InputError(
                f"{flag_name(needing[0])} needs the tokeniser, which {folder} lacks; prepare the text with "
                f"`gtrans prepare`, or put subword-nmt's codes there as {CODES_FILE}"
            )
        return [Lexicon(load_codec(folder, language), base_language(language), None) for language in languages]


def as_plain_translation(state: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a checkpoint of this task as one of `--task translation`, with the rest kept apart for resuming."""
    task, model = state["cfg"]["task"], state["cfg"]["model"]
    plain = {item.name: task[item.name] for item in fields(TranslationConfig)} | {"_name": "translation"}
    if isinstance(model, Namespace):  # it holds the whole command line
        model = Namespace(**vars(model) | {"task": "translation"})
    own = {item.name: task[item.name] for item in fields(Augmentation)} | {"task": TASK}
    return {**state, "cfg": state["cfg"] | {"task": plain, "model": model}, TRAINING_TASK: own}
