"""Refuses an export that is another model, and names the part at fault.

It finds that part by taking parts out of the model and comparing: another plugin's code, then flags, then weights.
"""

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, replace
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any

from torch import nn

from ..errors import InputError
from ..files import Claim
from ..loading.borrowing import BorrowedWeights
from ..loading.models import Loaded
from ..models.base import ConfiguredModel
from ..models.matching import as_dict
from ..nn.alterations import altered_methods, altered_parts, is_known, known_class, owner_of, without_alterations
from ..options import flag_name
from .probe import Answer, Probe

Reader = Callable[[Path, Probe], Answer]  # runs a staged file or folder
MOST_TRIALS = 32  # of sets of flags
MOST_NAMED = 3


@dataclass
class Verifier:
    """Holds one export against its model. `result` names the export in messages, as in "--format onnx"."""

    probe: Probe
    result: str
    read: Reader
    advice: str = ""

    def guarding(self, claim: Claim) -> Claim:
        """Gives a claim under which nothing is put in place before it is verified."""
        return claim._replace(verify=self._verify)

    def _verify(self, staged: Path) -> None:
        try:
            answer = self.read(staged, self.probe)
        except InputError as error:
            problem = str(error).replace(str(staged), "the export")
            raise self._refusal(f"does not open again from {self.result} ({problem})") from None
        self.require(answer)

    def require(self, answer: Answer) -> None:
        """Refuses the export unless this answer of it is the model's."""
        if self.probe.matches(answer):
            return
        if flags := self._lost_flags(answer):
            raise self.cannot_express(", ".join(map(flag_name, flags)))
        if weights := self._added_weights():
            raise self.cannot_express(f"the weights {few(weights)}")
        self._refuse_task_code("build_dataset_for_inference")
        distance = self.probe.distance(answer)
        raise self._refusal(f"becomes another model in {self.result}: a log-probability is off by {distance:.3g}")

    def require_no_code(self) -> None:
        """Refuses a model whose predictions need another plugin's code, for an export that holds none."""
        self._refuse_task_code("build_generator", "inference_step")  # the probe runs no search, so it cannot clear them
        kinds: defaultdict[str, dict[str, nn.Module]] = defaultdict(dict)
        for name, part in altered_parts(self.probe.loaded.model).items():
            kinds[f"{type(part).__name__}.{'/'.join(sorted(altered_methods(part)))}"][name] = part
        if kinds and self._needs(part for parts in kinds.values() for part in parts.values()):
            needed = {kind: parts for kind, parts in kinds.items() if self._needs(parts.values())} or kinds
            named = [f"{kind} (in {few(parts)})" if any(parts) else kind for kind, parts in needed.items()]
            raise self.cannot_express(f"a plugin's own {' and '.join(named)}")

    @contextmanager
    def converting(self) -> Iterator[None]:
        """A plugin may arrange known modules in a way that a converter stumbles over. That is a refusal too."""
        kind: Any = type(self.probe.loaded.model)
        try:
            yield
        except (AttributeError, LookupError, TypeError, RuntimeError) as error:
            if known_class(kind) is kind:
                raise
            weights, cause = self._added_weights(), str(error).strip().partition("\n")[0]
            part = f"the weights {few(weights)}" if weights else f"the layout of {kind.__name__} ({cause})"
            raise self.cannot_express(part) from None

    def cannot_express(self, part: str) -> InputError:
        return self._refusal(f"has {part}, which {self.result} cannot express")

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.probe.loaded.paths[0]} {problem}; {self.advice or 'nothing was written'}")

    def _refuse_task_code(self, *methods: str) -> None:
        for name in methods:
            owner = owner_of(type(self.probe.loaded.task), name)
            if not is_known(owner):
                raise self.cannot_express(f"a plugin's own {owner.__name__}.{name} (in its task)")

    def _needs(self, parts: Iterable[nn.Module]) -> bool:
        """Tells whether the model predicts something else, or nothing, without the alterations of these parts."""
        with ExitStack() as undone, suppress(Exception):
            for part in parts:
                undone.enter_context(without_alterations(part))
            return not self.probe.matches(self.probe.own_answer, self.probe.loaded)
        return True

    def _added_weights(self) -> list[str]:
        """Names the weights that a plugin's model has beyond those of the class that it derives from."""
        loaded = self.probe.loaded
        with suppress(Exception), BorrowedWeights():
            flags = Namespace(**as_dict(loaded.config.model))
            usual = known_class(loaded.model.__class__).build_model(flags, loaded.task).state_dict()
            return [name for name in loaded.model.state_dict() if name not in usual]
        return []

    def _lost_flags(self, answer: Answer) -> Sequence[str]:
        """Gives the fewest flags without which the model is the export, if there are such."""
        loaded = self.probe.loaded
        if not isinstance(loaded.model, ConfiguredModel):
            return ()
        config = loaded.model.config
        facts, settings = config.facts(), config.weight_settings()
        defaults = {
            item.name: item.default
            for item in fields(config)
            if settings.get(item.name, item.default) != item.default and not facts[item.name].in_fairseq
        }
        sets = chain.from_iterable(combinations(defaults, size + 1) for size in range(len(defaults)))
        for names in islice(sets, MOST_TRIALS):
            with suppress(Exception):  # the other flags or the weights need one of these
                if self.probe.matches(answer, _rebuilt(loaded, {name: defaults[name] for name in names})):
                    return names
        return ()


def few(names: Iterable[str]) -> str:
    """Lists the names of modules or weights briefly, with one for all the layers of a stack."""
    merged = list(dict.fromkeys(re.sub(r"(?<=layers\.)\d+", "*", name) for name in names))
    rest = len(merged) - MOST_NAMED
    return ", ".join(merged[:MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _rebuilt(loaded: Loaded, changes: dict[str, Any]) -> Loaded:
    """Builds the model with other flags, around those of its weights that it then has."""
    weights = loaded.model.state_dict()
    with BorrowedWeights():
        model = type(loaded.model).build_model(Namespace(**as_dict(loaded.config.model) | changes), loaded.task)
        model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return replace(loaded, models=[model.eval()])
