"""`fairseq-interactive FOLDER`: what a model folder says of itself, in place of flags."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq.dataclass.utils import omegaconf_no_object_check
from omegaconf import open_dict

from ..loading.kinds import choose_direction
from ..store.checkpoint import read_checkpoint
from ..store.folder import MODEL_NAME, is_model_folder
from ..tasks.frame import MULTILINGUAL
from ..tasks.raw_text import NAME, raw_text_settings


def use_model_folder(cfg: Any) -> None:
    """Fills in the task, the languages and the tokeniser, unless the flags name them."""
    data = str(getattr(cfg.task, "data", None))
    in_folder = is_model_folder(Path(data))
    with open_dict(cfg), omegaconf_no_object_check():
        if in_folder and cfg.task._name == "translation":  # the default
            _take_task(cfg, read_checkpoint(Path(data, MODEL_NAME))["cfg"]["task"])
        if (cfg.bpe is None and in_folder) or getattr(cfg.bpe, "_name", None) == NAME:
            cfg.bpe = raw_text_settings(data, cfg.task)


def _take_task(cfg: Any, stored: Any) -> None:
    given = cfg.task
    if isinstance(stored, Namespace) and stored._name == MULTILINGUAL:
        stored.source_lang, stored.target_lang = choose_direction(stored, given.source_lang, given.target_lang)
        stored.data = given.data
        cfg.task = stored
    elif stored["_name"] == "translation":
        given.source_lang = given.source_lang or stored["source_lang"]
        given.target_lang = given.target_lang or stored["target_lang"]
    else:
        cfg.task = stored | {"data": given.data}
