"""What the user asks `gtrans train` for, on the command line or in a config file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from ..errors import InputError
from ..options import PATH, SWITCH, Kind, Options, flag, flag_name, number, text
from .flags import has_flag, refuse_reserved
from .plan import Shape, Tuning
from .published import is_hub_name


def _path(metavar: str) -> Kind:
    return PATH._replace(parser_options={"metavar": metavar})


LANGUAGE = Kind(
    "a code of letters, digits, _ and -",
    lambda code: isinstance(code, str) and bool(re.fullmatch(r"(\w[\w-]*)?", code)),
    {"metavar": "LANG"},
)
LIST = Kind("a list, like [a, b]", lambda items: isinstance(items, list | tuple) and all(map(PATH.allows, items)), {})
PLAN = Kind("lines like `name: value`", lambda values: isinstance(values, Mapping), {})
MINUTES = number("a number above 0", lambda minutes: minutes > 0, "N")


@dataclass
class Settings(Options):
    """The settings of a run. Those without help have a place of their own on the command line, or none."""

    corpora: Sequence[str] = flag((), LIST, None)
    source_lang: str = flag("", LANGUAGE, "the language to translate from", "-s")
    target_lang: str = flag("", LANGUAGE, "the language to translate into", "-t")
    minutes: float | None = flag(
        None, MINUTES, "the time for the whole command (default: until validation stops improving)"
    )
    valid: str | None = flag(None, _path("CORPUS"), "validation pairs (default: held out of the corpus)", is_path=True)
    test: str | None = flag(None, _path("CORPUS"), "test pairs (default: held out of the corpus)", is_path=True)
    from_model: str | None = flag(
        None,
        _path("MODEL"),
        "fine-tune this model folder, or a Hugging Face model, by its name or its folder",
        spelled="--from",
        is_path=True,
    )
    like: str | None = flag(None, LANGUAGE, "a language of the model in --from, which a new one starts from")
    retain: str | None = flag(
        None, _path("CORPUS"), "pairs of the old domain of --from, to train on too and to test", is_path=True
    )
    monolingual: str | None = flag(
        None, _path("FILE"), "text in the target language, to back-translate and train on too", is_path=True
    )
    teacher: str | None = flag(
        None, _path("MODEL"), "train a small, fast student on this model folder's translations", is_path=True
    )
    source_text: str | None = flag(
        None, _path("FILE"), "more text in the source language, for --teacher to translate", is_path=True
    )
    columns: str | None = flag(None, text("A,B"), "the source's and the target's column, by name or number")
    trust_corpus: bool = flag(
        False, SWITCH, "train on the corpus even if it looks swapped, shifted or in another language"
    )
    flags: Sequence[str] = flag((), LIST, None)  # for fairseq-train
    # The values of `PLAN_SECTIONS` that are not left to be chosen.
    plan: Mapping[str, float] = field(default_factory=dict, metadata={"kind": PLAN, "help": None})

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    def check(self) -> None:
        """Refuses settings that are incomplete or contradict each other."""
        if not (self.corpora and all(self.languages)):
            raise InputError("give a corpus, --source-lang and --target-lang, or a --config that has them")
        refuse_reserved(self.flags)
        has_end = self.minutes or has_flag(self.flags, "--max-update", "--max-epoch")
        if (self.plan.get("both_directions") or has_flag(self.flags, "--both-directions")) and not has_end:
            raise InputError("both_directions is a share of the training, so it needs --minutes")
        if self.source_text and not self.teacher:
            raise InputError("--source-text has no use without --teacher, which translates it")
        if self.teacher and (self.monolingual or self.from_model):
            other = "--monolingual" if self.monolingual else "--from"
            raise InputError(f"{other} has no use with --teacher; use it to train the teacher")
        if not self.from_model:
            idle = [flag_name(name) for name in ("like", "retain") if getattr(self, name)]
            if idle := idle + [f"the plan's {name}" for name in vars(Tuning()) if name in self.plan]:
                raise InputError(f"{idle[0]} has no use without --from")
            return
        Tuning().with_given(self.plan)
        if self.monolingual:
            raise InputError("--monolingual has no use with --from, whose model does not translate backwards")
        if sizes := [name for name in vars(Shape()) if name in self.plan]:
            raise InputError(f"the plan's {sizes[0]} has no use with --from, whose model keeps its size")
        if has_flag(self.flags, "--arch", "-a"):
            raise InputError("--arch has no use with --from, whose model keeps its own")

    def with_paths(self, change: Callable[[str], str]) -> "Settings":
        """Returns a copy in which each path has gone through `change`."""
        paths = {item.name: getattr(self, item.name) for item in fields(self) if item.metadata.get("is_path")}
        if self.from_model and is_hub_name(str(self.from_model), change):
            del paths["from_model"]
        changed = self.with_given({name: change(path) for name, path in paths.items() if path})
        return replace(changed, corpora=list(map(change, self.corpora)))
