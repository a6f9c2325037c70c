"""A checkpoint's settings are the defaults of every command that loads it.

A resumed run takes all of them but the machine's. A fine-tuning takes the model's and the task's, and a command that
decodes or validates takes the task's. A flag that is given always wins, or is refused because it does not fit.
"""

import ast
import filecmp
import logging
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

from fairseq import utils
from fairseq.data import data_utils
from fairseq.dataclass import configs
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_REGISTRY

from ..errors import InputError
from ..loading.kinds import choose_direction
from ..models.inheritance import inherited_settings
from ..models.matching import FRAME, architecture_of, as_dict, declared_flags, flag_names, general_flags, own_config
from ..options import flag_name
from ..store.checkpoint import TRAINING_TASK, model_flags, read_checkpoint
from ..store.folder import is_in_model_folder, model_file, open_folder
from ..text.augmentation import TASK as AUGMENTED
from ..text.tokenizers import dictionary_name

logger = logging.getLogger(__name__)

LAST = "checkpoint_last.pt"
DIRECTION = ("source_lang", "target_lang")
LIMITS = ("max_epoch", "max_update", "stop_time_hours")
RESETS = ("reset_optimizer", "reset_lr_scheduler", "reset_meters", "reset_dataloader")
PRECISIONS = ("fp32", "fp16", "bf16", "amp", "memory_efficient_fp16", "memory_efficient_bf16")
ALTERNATIVES = (PRECISIONS, ("langs", "lang_dict"))  # one that is given replaces the others
# fairseq copies the second to the first, so the first should follow a new value of the second.
COPIES = {
    "max_tokens_valid": "max_tokens",
    "batch_size_valid": "batch_size",
    "update_epoch_batch_itr": "grouped_shuffling",
}
RUN_SECTIONS = ("common", "dataset", "optimization", "checkpoint", "bmuf", "ema")

# A resumed run leaves these behind: they describe one machine, or one start of the command.
OF_ONE_START = {
    *(item.name for item in fields(configs.DistributedTrainingConfig)),
    *(item.name for item in fields(configs.CommonConfig)),
    *("data", "num_workers", "data_buffer_size", "write_checkpoints_asynchronously", "save_dir", "checkpoint_suffix"),
    *("restore_file", "continue_once", "optimizer_overrides", *RESETS),
} - {
    *(item.name for item in fields(configs.CommonConfig) if re.search("fp16|bf16|amp|loss_scale", item.name)),
    *("seed", "log_format", "log_interval"),
}
# A task's settings that are about one training and its data, and not about what the model reads and writes.
OF_ONE_TRAINING = re.compile(
    r"data|eval_.*|upsample_primary|sampling_weights.*|virtual_.*|load_alignments|num_batch_buckets|final_without_dropout"
)


class FairseqCommand(NamedTuple):
    """What the running command does. A parser does not say whose it is, but its flags show."""

    trains: bool
    decodes: bool
    is_interactive: bool

    @classmethod
    def of(cls, parser: ArgumentParser) -> "FairseqCommand":
        flags = parser._option_string_actions
        return cls("--max-epoch" in flags, "--beam" in flags, "--buffer-size" in flags)


def given_flags(parser: ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    """The values of the flags that `words` hold, of those that the parser knows so far."""
    blank = Namespace(**dict.fromkeys([*parser._defaults, *(action.dest for action in parser._actions)]))
    return {name: value for name, value in vars(parser.parse_known_args(words, blank)[0]).items() if value is not None}


class CheckpointDefaults:
    """The settings of the checkpoint that one command line is about to load, if there is one."""

    def __init__(self, parser: ArgumentParser, words: Sequence[str], command: FairseqCommand) -> None:
        self.words, self.command = words, command
        args, unparsed = parser.parse_known_args(words)
        given = given_flags(parser, words)
        path, self.resumes = checkpoint_to_train(vars(args)) if command.trains else (_checkpoint_to_decode(args), False)
        self.wanted, self.path = path, path if path and path.is_file() else None
        self.state = read_checkpoint(self.path) if self.path else {}
        self.task = _task_settings(self.state, given.get("task"), unparsed)
        if self.resumes and self.path and not getattr(args, "reset_settings", False):
            logger.info("the flags that are not given are those of %s", path)
            self.values = _run_settings(self.state, given)
        else:
            self.values = {name: value for name, value in self.task.items() if not OF_ONE_TRAINING.fullmatch(name)}
        if command.trains:
            self.values |= model_settings(self.state, given.get("arch"), self.resumes)
        elif self.path:
            self.values |= {name: value for name, value in overrides_of(args).items() if name in self.values}
            if command.decodes and is_in_model_folder(self.path):
                self.values |= _decoding_settings(self.path.parent, given)

    def apply(self, parser: ArgumentParser) -> None:
        """fairseq calls this before and after it adds the flags of the model, the task and the other parts."""
        given = given_flags(parser, self.words)
        replaced = {name for group in ALTERNATIVES if given.keys() & group for name in group}
        for action in parser._actions:
            value = self.values.get(action.dest)
            is_choice = action.choices is None or value in list(action.choices)
            if value is not None and is_choice and action.dest not in (*replaced, *DIRECTION):
                # The multilingual task stores its padding sides as booleans, and reads them only as text.
                action.default = str(value) if action.type is str and isinstance(value, bool) else value

    def complete(self, args: Namespace, given: Mapping[str, Any]) -> None:
        """Fills in the direction, which depends on the data folder, and refuses flags that would have no effect."""
        if self.resumes and self.path:
            self._refuse_another_start(given)
        if not self.task:
            return
        if not self.command.trains:
            for name in FRAME:
                if name in given and name in self.task and given[name] != self.values[name]:
                    raise InputError(f"{self.path} was trained with {flag_name(name)} {self.task[name]}; leave it out")
        if not getattr(args, "lang_pairs", None):
            self._take_direction(args)
        elif self.command.decodes and not (args.source_lang and args.target_lang):
            needs_source = not self.command.is_interactive  # the other command finds its files by it
            args.source_lang, args.target_lang = choose_direction(
                args, args.source_lang, args.target_lang, needs_source
            )

    def _take_direction(self, args: Namespace) -> None:
        stored = {side: self.task.get(side) for side in DIRECTION}
        if all(stored.values()) and all(getattr(args, side, "") in (None, stored[side]) for side in DIRECTION):
            folder = Path(utils.split_paths(args.data)[0])
            if all((folder / dictionary_name(language)).is_file() for language in stored.values()):
                vars(args).update(stored)

    def _refuse_another_start(self, given: Mapping[str, Any]) -> None:
        """The files that weights start from have no effect on a run that has begun."""
        stored = {**model_flags(self.state), **stored_section(self.state, "checkpoint")}
        config = own_config(model_flags(self.state))
        files = ["finetune_from_model", "encoder_embed_path", "decoder_embed_path"]
        files += [name for name, facts in config.facts().items() if facts.needs_file] if config else []
        for name, value in given.items():
            if name in files and isinstance(value, str) and not _may_be_same_file(stored.get(name), value):
                raise InputError(
                    f"{self.path} is of a run that did not start from {flag_name(name)} {value}; "
                    "leave that flag out to resume the run, or choose another --save-dir"
                )


def checkpoint_to_train(settings: Mapping[str, Any]) -> tuple[Path, bool]:
    """The file that fairseq loads under a run's checkpoint settings, and whether that file's own run goes on."""
    suffix = settings["checkpoint_suffix"] or ""
    last = Path(settings["save_dir"], LAST.replace(".pt", f"{suffix}.pt"))
    if settings["restore_file"] != LAST:
        return Path(settings["restore_file"].replace(".pt", f"{suffix}.pt")), not settings["reset_optimizer"]
    if last.is_file():
        return last, True
    if settings.get("continue_once"):
        return Path(settings["continue_once"]), not settings["reset_optimizer"]
    return Path(settings["finetune_from_model"] or last), False


def stored_section(state: Mapping[str, Any], name: str) -> dict[str, Any]:
    """One section of a checkpoint's config. An older fairseq kept all its flags together."""
    return as_dict(state.get("args") or (state.get("cfg") or {}).get(name))


def model_settings(state: Mapping[str, Any], architecture: str | None, resumes: bool) -> dict[str, Any]:
    """The flags that build the checkpoint's model again, or none if another `architecture` is asked for."""
    flags = model_flags(state)
    stored = architecture_of(flags)
    if architecture not in (None, stored) or stored not in ARCH_MODEL_REGISTRY:
        return {}
    settings = {"arch": stored, **inherited_settings(state)}
    if resumes:  # also those that suit only this run, such as the update at which its second stage begins
        config = own_config(flags)
        own = vars(config) if config else {name: flags.get(name) for name in flag_names(stored)}
        idle = config.idle_flags() if config else ()
        settings = {name: value for name, value in own.items() if value is not None and name not in idle} | settings
    return settings


def overrides_of(args: Namespace) -> dict[str, Any]:
    with suppress(ValueError, SyntaxError):
        if isinstance(overrides := ast.literal_eval(getattr(args, "model_overrides", "{}")), dict):
            return overrides
    raise InputError("--model-overrides must be a dictionary, like \"{'group_mix': 'logit'}\"")


def _checkpoint_to_decode(args: Namespace) -> Path | None:
    """The first model of an ensemble speaks for all: they must agree in what they read and write."""
    if not getattr(args, "path", None):
        return None
    return Path(utils.split_paths(args.path)[0].replace(".pt", f"{getattr(args, 'checkpoint_suffix', '')}.pt"))


def _task_settings(state: Mapping[str, Any], asked: str | None, unparsed: Sequence[str]) -> dict[str, Any]:
    """The task's name and its own flags, or none if the command is for another task."""
    stored = stored_section(state, "task")
    name = stored.get("_name") or stored.get("task")
    if name not in TASK_REGISTRY or ("translation" if asked == AUGMENTED else asked) not in (None, name):
        return {}
    own = stored.keys() - general_flags()
    settings = {flag: stored[flag] for flag in declared_flags(TASK_REGISTRY[name]) if flag in own}
    if asked is None and "source_lang" not in settings and any(map(_is_parallel_text, unparsed)):
        return {}  # a model of one language, such as a pretrained BART, is being taught to translate
    if list(settings.get("langtoks") or ()) == ["main"] and any(map(settings.get, FRAME)):
        del settings["langtoks"]  # the task derives it from the flags for tags, and it would override those
    return settings | {"task": name}


def _is_parallel_text(word: str) -> bool:
    with suppress(OSError, ValueError):
        return all(data_utils.infer_language_pair(utils.split_paths(word)[0]))
    return False


def _run_settings(state: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the flags of the checkpoint's run, all but the model's own."""
    settings: dict[str, Any] = {}
    for part in ("task", *REGISTRIES):
        section = stored_section(state, part)
        settings |= section | {part: section.get("_name") or section.get(part)}
    settings |= state.get(TRAINING_TASK) or {}
    for name in RUN_SECTIONS:
        settings |= stored_section(state, name)
    left_out = {*OF_ONE_START, "arch", "langtoks", *flag_names(architecture_of(model_flags(state)))}
    left_out -= {"max_source_positions", "max_target_positions"}
    left_out |= {name for name, source in COPIES.items() if settings.get(name) == settings.get(source)}
    if given.keys() & {*RESETS, "restore_file", "continue_once"}:  # fairseq refuses it beside these
        left_out.add("finetune_from_model")
    if "reset_optimizer" in given:
        left_out.update(PRECISIONS)
    if any(name in given and given[name] != settings.get(name) for name in LIMITS):
        left_out.update(name for name, done in progress_of(state).items() if (settings.get(name) or 0) <= done)
    kept = {name: value for name, value in settings.items() if name not in left_out}
    return kept | {"langtoks": _task_settings(state, given.get("task"), ()).get("langtoks")}


def progress_of(state: Mapping[str, Any]) -> dict[str, float]:
    """How far a checkpoint's run has come, in the unit of each of `LIMITS`."""
    extra, history = state.get("extra_state") or {}, state["optimizer_history"] or [{}]
    return {
        "max_epoch": (extra.get("train_iterator") or {}).get("epoch", 1) - 1,
        "max_update": history[-1].get("num_updates", 0),
        "stop_time_hours": float(extra.get("previous_training_time", 0)) / 3600,
    }


def _decoding_settings(folder: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a model folder's search settings. Its length limit is one setting, and its beam is not for sampling."""
    settings = asdict(open_folder(folder).decoding)
    if given.keys() & {"max_len_a", "max_len_b"}:
        del settings["max_len_a"], settings["max_len_b"]
    if given.keys() & {"sampling", "nbest"}:
        del settings["beam"]
    return settings


def _may_be_same_file(stored: str | None, given: str) -> bool:
    """A run's folder may have been moved or copied since it began, with the file in it."""
    if not stored or not Path(stored).exists():
        return bool(stored)
    old, new = model_file(stored), model_file(given)
    return new.is_file() and (old.samefile(new) or filecmp.cmp(old, new))
