"""Flat dataclasses as fairseq flags and presets.

fairseq's own route, `register_model(dataclass=...)`, silently ignores presets and nested size flags.
"""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from fairseq.models import register_model_architecture
from omegaconf import OmegaConf, open_dict

from ..options import Options, flag_name

logger = logging.getLogger(__name__)


@dataclass
class Config(Options):
    """A model's settings."""

    def idle_flags(self) -> dict[str, str]:
        """The fields that other settings leave without effect, each with the setting that does so."""
        return {}

    @classmethod
    def adapt_preset(cls, args: Any, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        """The preset for a new model with these flags: pretrained weights bring their own shape."""
        return preset


def store(args: Any, **values: Any) -> None:
    """Writes into the flags that fairseq saves in each checkpoint."""
    with open_dict(args) if OmegaConf.is_config(args) else nullcontext():
        for name, value in values.items():
            setattr(args, name, value)


def register_presets(model: str, config_class: type[Config], presets: Mapping[str, Mapping[str, Any]]) -> None:
    """Registers an `--arch` for each preset. Every setting is stored, so later presets change no checkpoint."""

    def register(name: str, preset: Mapping[str, Any]) -> None:
        @register_model_architecture(model, name)
        def apply_preset(args: Any) -> None:
            # fairseq calls this again on each load. A setting that is newer than the checkpoint keeps its default.
            if getattr(args, "preset_applied", False):
                return
            config = config_class.from_args(args, config_class.adapt_preset(args, preset))
            for idle, cause in config.idle_flags().items():
                if getattr(args, idle, None) is not None:
                    logger.warning("%s has no effect with %s", flag_name(idle), cause)
            store(args, preset_applied=True, **vars(config))

    for name, preset in presets.items():
        register(name, preset)
