"""A model's flags are the fields of a dataclass. This file has the facts that each one declares, and the presets.

fairseq's own route, `register_model(dataclass=...)`, silently ignores presets and nested size flags.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fairseq.models import register_model_architecture
from omegaconf import OmegaConf, open_dict

from ..errors import InputError
from ..options import COUNT, PATH, SWITCH, Options, flag, flag_name
from ..store.checkpoint import model_flags, read_checkpoint

# The other forms of our Transformer whose weights a run can start from. No export asks this; each is verified instead.
FAIRSEQ, XLMR = CONVERTERS = ("fairseq", "xlmr")


@dataclass(frozen=True)
class Facts:
    """A model's flag may declare these facts, as keywords of `flag`. Each default is the safe one."""

    # Another value gives the weights another meaning, so resuming, fine-tuning and averaging refuse a change.
    defines_weights: bool = True
    # A trained model computes the same without it. So it does not define the weights, and every converter ignores it.
    training_only: bool = False
    # A fine-tuning takes it from its checkpoint.
    inherited: bool = True
    # It belongs to a start from another file. No export keeps it and no fine-tuning inherits it. Every path is one.
    needs_file: bool = False
    # The trainer applies it, from the training set, so the model that is built is the same without it.
    needs_corpus: bool = False
    # The converters that take it into account. The others' weights suit a model only if it is at its default.
    known_to: Collection[str] = ()
    # fairseq's Transformer has a flag of the same name and meaning.
    in_fairseq: bool = False
    # Given the config, it names the setting that leaves this flag without effect, if there is one.
    idle_with: Callable[[Any], str | None] = lambda _config: None


STANDARD: dict[str, Any] = {"in_fairseq": True, "known_to": CONVERTERS}  # a flag of the usual Transformer
FILE_START: dict[str, Any] = {"training_only": True, "needs_file": True}  # a flag of a start from pretrained weights


@dataclass
class Config(Options):
    """Holds the settings of a model. Whatever depends on a flag's facts asks the methods here."""

    default_wording = "default: {}, unless the architecture sets it"

    @classmethod
    def facts(cls) -> dict[str, Facts]:
        """Gives each flag's facts, with those that follow from the declared ones."""
        return {item.name: _complete_facts(**item.metadata) for item in fields(cls)}

    @classmethod
    def declaration(cls, name: str) -> Any:
        """Gives a flag's declaration again, for a config that has this flag and not all the others."""
        declared = cls.__dataclass_fields__[name]
        return field(default=declared.default, metadata=declared.metadata)

    @classmethod
    def adapt_preset(cls, args: Any, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        """Gives the preset for a new model with these flags. Pretrained weights bring their own shape."""
        return preset

    def idle_flags(self) -> dict[str, str]:
        """Gives the flags that other settings leave without effect, each with the setting that does so."""
        return {name: cause for name, facts in self.facts().items() if (cause := facts.idle_with(self))}

    def weight_settings(self) -> dict[str, Any]:
        """Gives the settings that decide what the weights mean."""
        return self._active(lambda facts: facts.defines_weights)

    def inherited_settings(self) -> dict[str, Any]:
        """Gives the settings that a fine-tuning of this model starts with."""
        return self._active(lambda facts: facts.inherited)

    def fairseq_settings(self) -> dict[str, Any]:
        """Gives the settings that fairseq's Transformer has too."""
        return {name: getattr(self, name) for name, facts in self.facts().items() if facts.in_fairseq}

    def portable_settings(self) -> dict[str, Any]:
        """Gives every setting as an export stores it: those that need a file are back at their defaults."""
        facts = self.facts()
        return {
            item.name: item.default if facts[item.name].needs_file else getattr(self, item.name)
            for item in fields(self)
        }

    def unknown_to(self, converter: str) -> list[str]:
        """Gives the flags for which a converter must refuse this model, as the command line spells them."""
        facts = self.facts()
        changed = [item.name for item in fields(self) if getattr(self, item.name) != item.default]
        return [flag_name(name) for name in changed if converter not in facts[name].known_to]

    def _active(self, is_wanted: Callable[[Facts], bool]) -> dict[str, Any]:
        wanted = {name: facts for name, facts in self.facts().items() if is_wanted(facts)}
        return {name: getattr(self, name) for name, facts in wanted.items() if not facts.idle_with(self)}


def _complete_facts(kind: object, help: object, aliases: object, **declared: Any) -> Facts:
    if declared.get("training_only"):
        declared |= {"defines_weights": False, "known_to": CONVERTERS}
    if kind is PATH or declared.get("needs_file"):
        declared |= {"needs_file": True, "inherited": False}
    return Facts(**declared)


@dataclass
class LengthLimits(Config):
    """Holds the lengths of the longest sentences that a translator takes. The task has their flags."""

    max_source_positions: int = flag(1024, COUNT, None, **STANDARD, defines_weights=False)
    max_target_positions: int = flag(1024, COUNT, None, **STANDARD, defines_weights=False)


@dataclass
class TranslatorConfig(LengthLimits):
    """Holds the flags of a translator that may share its embedding tables."""

    share_decoder_input_output_embed: bool = flag(
        False, SWITCH, "tie the decoder's input and output tables", **STANDARD
    )
    share_all_embeddings: bool = flag(False, SWITCH, "one table for source, target and output", **STANDARD)

    @property
    def ties_output(self) -> bool:
        return self.share_all_embeddings or self.share_decoder_input_output_embed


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
            _refuse_idle_flags(args, config)
            store(args, preset_applied=True, **vars(config))

    for name, preset in presets.items():
        register(name, preset)


def _refuse_idle_flags(args: Any, config: Config) -> None:
    """Refuses a flag that was given and has no effect, unless the run goes on from a checkpoint with that value."""
    for name, cause in config.idle_flags().items():
        value = getattr(args, name, None)
        if value and not any(flags.get(name) == value for flags in _starting_flags(args)):
            raise InputError(f"{flag_name(name)} has no effect with {cause}; leave it out")


def _starting_flags(args: Any) -> Iterator[Mapping[str, Any]]:
    """Gives the model flags of each checkpoint that the run may resume or fine-tune."""
    run: Any = getattr(args._get_parent(), "checkpoint", None) if OmegaConf.is_config(args) else args
    if getattr(run, "save_dir", None) is None:
        return
    last = Path(run.save_dir, f"checkpoint_last{run.checkpoint_suffix}.pt")
    for path in (last, Path(run.restore_file), Path(run.finetune_from_model or "")):
        if path.is_file():
            yield model_flags(read_checkpoint(path))
