"""This file decides which models may be combined, by resuming, fine-tuning, averaging or an ensemble."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import data_utils
from fairseq.dataclass.configs import FairseqConfig
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY
from omegaconf import OmegaConf

from ..errors import InputError
from ..nn.alterations import is_known
from ..options import flag_name
from ..store.checkpoint import model_flags, read_checkpoint
from ..text.augmentation import TASK as AUGMENTED
from .base import config_class_of
from .config import FAIRSEQ, Config
from .transformer_config import TransformerConfig

# fairseq's own flags cannot declare their facts as ours do, so those of its release 0.12.2 stand here.
# These decide what the weights mean, though other values give weights of the same shapes.
FAIRSEQ_DEFINES_WEIGHTS = (
    *(f"{side}_{name}" for side in ("encoder", "decoder") for name in ("attention_heads", "normalize_before")),
    *("activation_fn", "pooler_activation_fn", "no_scale_embedding", "no_token_positional_embeddings"),
    *("share_all_embeddings", "share_decoder_input_output_embed", "cross_self_attention"),
)
# These start a model from other files, or suit one machine or one run, so a fine-tuning does not inherit them.
FAIRSEQ_FOR_ONE_RUN = (
    *("encoder_embed_path", "decoder_embed_path", "encoder_layers_to_keep", "decoder_layers_to_keep"),
    *("load_checkpoint_heads", "checkpoint_activations", "offload_activations"),
)
# Our Transformer cannot compute what these add to fairseq's.
FAIRSEQ_ONLY = (
    *("no_token_positional_embeddings", "adaptive_softmax_cutoff", "adaptive_input", "cross_self_attention"),
    *("no_cross_attention", "no_decoder_final_norm", "base_layers"),
    *("scale_attn", "scale_heads", "scale_fc", "scale_resids"),
)
# Those of a task that decide which tokens stand around the text.
FRAME = ("encoder_langtok", "decoder_langtok", "lang_tok_replacing_bos_eos", "add_bos_token")


@dataclass
class Identity:
    """Records what a model's weights mean. Whatever one of two models does not record is not compared."""

    vocabulary: str | None
    direction: tuple[str, str] | None
    frame: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, flags: Any, task: Any) -> "Identity":
        """Reads it from the `model` and `task` sections of a config."""
        flags, task = as_dict(flags), as_dict(task)
        frame = {name: task[name] for name in FRAME if name in task}
        return cls(flags.get("vocabulary_digest"), _direction(task), frame, _settings(flags))

    @classmethod
    def stored(cls, state: Mapping[str, Any]) -> "Identity":
        return cls.of(model_flags(state), state.get("args") or (state.get("cfg") or {}).get("task"))

    def text_differences(self, other: "Identity") -> list[str]:
        """Lists how two models differ in the text that they read and write, which an ensemble's must share."""
        found = ["their dictionaries"] if _are_different(self.vocabulary, other.vocabulary) else []
        if self.direction and other.direction and self.direction != other.direction:
            found.append(f"the direction ({' to '.join(self.direction)} and {' to '.join(other.direction)})")
        return found + _differences(self.frame, other.frame)

    def differences(self, other: "Identity") -> list[str]:
        return self.text_differences(other) + _differences(self.settings, other.settings)


def refuse_differences(first: object, second: object, differences: Sequence[str], consequence: str) -> None:
    if differences:
        raise InputError(f"{first} and {second} differ in {', '.join(differences)}; {consequence}")


def check_ensemble(paths: Sequence[str | Path]) -> None:
    """Refuses models that read or write different text. They may be of any kinds and sizes."""
    local = [Path(path) for path in paths if Path(path).is_file()]
    identities = [Identity.stored(read_checkpoint(path)) for path in local] if len(local) > 1 else []
    for path, identity in zip(local[1:], identities[1:], strict=False):
        refuse_differences(local[0], path, identities[0].text_differences(identity), "they cannot be an ensemble")


def as_dict(section: Any) -> dict[str, Any]:
    if OmegaConf.is_config(section):
        return {name: section[name] for name in section if not OmegaConf.is_missing(section, name)}
    return vars(section) if isinstance(section, argparse.Namespace) else dict(section or {})


def architecture_of(flags: Mapping[str, Any]) -> str:
    return flags.get("arch") or flags.get("_name") or ""


def usual_task(name: str | None) -> str | None:
    """Names the task of fairseq's or ours that a plugin's task derives from. Any other name stays as it is."""
    names = {task: own for own, task in TASK_REGISTRY.items() if is_known(task)}
    return next((names[base] for base in getattr(TASK_REGISTRY.get(name), "__mro__", ()) if base in names), name)


def flag_names(architecture: str) -> list[str]:
    """Lists the settings that `--arch` brings to the command line, as a config spells them."""
    return declared_flags(ARCH_MODEL_REGISTRY[architecture]) if architecture in ARCH_MODEL_REGISTRY else []


def declared_flags(owner: Any) -> list[str]:
    """Lists the settings that the class of a model, a task or a criterion brings to the command line."""
    parser = argparse.ArgumentParser(add_help=False)
    owner.add_args(parser)
    return [action.dest for action in parser._actions]


def general_flags() -> set[str]:
    """Lists the settings that fairseq has whatever the model and the task."""
    return {
        item.name for section in fields(FairseqConfig) if is_dataclass(section.type) for item in fields(section.type)
    }


def own_config(flags: Mapping[str, Any]) -> Config | None:
    """Gives the config of one of our models, in which a setting that is newer than the flags has its default."""
    config_class = config_class_of(architecture_of(flags))
    return config_class.from_args(argparse.Namespace(**flags)) if config_class else None


def _settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    if config := own_config(flags):
        settings = config.weight_settings()
    else:
        settings = {name: flags[name] for name in FAIRSEQ_DEFINES_WEIGHTS if flags.get(name) is not None}
        # fairseq's models are like ours with each flag that they cannot express at its default.
        facts, plain = TransformerConfig.facts(), TransformerConfig().weight_settings()
        settings |= {name: plain[name] for name in facts if name in plain and FAIRSEQ not in facts[name].known_to}
    if settings.get("share_all_embeddings"):
        settings.pop("share_decoder_input_output_embed", None)
    return settings


def _direction(task: Mapping[str, Any]) -> tuple[str, str] | None:
    """Gives the two languages. Without `--source-lang`, an earlier release stored only the data folder."""
    if usual_task(task.get("_name") or task.get("task")) not in ("translation", AUGMENTED):
        return None
    source, target = task.get("source_lang"), task.get("target_lang")
    if not (source and target) and task.get("data"):
        with suppress(OSError):
            source, target = data_utils.infer_language_pair(utils.split_paths(task["data"])[0])
    return (source, target) if source and target else None


def _are_different(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    names: Iterable[str] = [name for name in first if name in second and first[name] != second[name]]
    if "residual" in names:
        names = [name for name in names if not name.endswith("normalize_before")]
    return [f"{flag_name(name)} ({first[name]} and {second[name]})" for name in names]
