"""Names from earlier releases, which keep working after their code has moved."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import wrapt

PACKAGE = "gtrans_plugin"

# An old module, and the modules that now have what could be imported from it. A few still exist with less in them.
MOVED = {
    "": ["models.generator"],
    "checkpoint_file": ["checkpoints.file"],
    "checkpoints.average": ["checkpoints.file"],
    "checkpoints.export": ["export.stock", "export.ctranslate2", "export.groups", "export.source"],
    "checkpoints.huggingface": ["files"],
    "evaluation": ["analysis.scores", "text.lines"],
    "generator": ["models.generator"],
    "inspection": ["analysis.fusion", "inference.groups", "nn.fusion"],
    "models.stepwise": ["models.attention_free"],
    "models.xlmr_start": ["models.xlmr_init"],
    "moses": ["inference.moses"],
    "nn.past": ["nn.step_cache"],
    "nn.search": ["search.beam"],
    "plots": ["analysis.plots"],
    "prepare": ["corpus.prepare", "text.lines"],
    "scorer": ["inference.scorer"],
    "text.binary": ["corpus.binary"],
    "text.codec": ["models.vocabulary", "text.tokenizers"],
    "translator": ["inference.translator", "inference.torch_engine", "inference.batches", "text.lines"],
    # These only use a name that has changed.
    **{f"models.{name}": [] for name in ("bytenet", "cslm", "gru", "stacks", "transformer")},
    **{f"nn.{name}": [] for name in ("attention", "bytenet", "cache", "convolution", "gru")},
}
RENAMED = {
    "History": "KeyValueCache",
    "Past": "StepCache",
    "StepwiseBeams": "AttentionFreeBeams",
    "StepwiseDecoder": "AttentionFreeDecoder",
    "StepwiseEncoder": "AttentionFreeEncoder",
    "StepwiseLanguageModel": "AttentionFreeLanguageModel",
    "StepwiseTranslator": "AttentionFreeTranslator",
    "start_from_xlmr": "init_from_xlmr",
}


def old_attribute(module: str, name: str) -> Any:
    """The `__getattr__` of each module that has lost a name."""
    new_name, old = RENAMED.get(name, name), sys.modules[module]
    if not name.startswith("__"):
        if hasattr(old, "__path__") and name.isidentifier() and find_spec(f"{module}.{name}"):
            return import_module(f"{module}.{name}")  # importing the package used to import all of its modules
        for home in (old, *(import_module(f"{PACKAGE}.{one}") for one in MOVED.get(_short(module), ()))):
            if new_name in vars(home):
                return vars(home)[new_name]
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def install() -> None:
    sys.meta_path.append(_OldModules())  # last, so it is asked only for modules that have no file
    for module in filter(None, MOVED):
        wrapt.register_post_import_hook(_answer_old_names, f"{PACKAGE}.{module}")


def _short(module: str) -> str:
    return module.removeprefix(PACKAGE).removeprefix(".")


def _answer_old_names(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(old_attribute, module.__name__)


class _OldModules:
    """Finds and loads a module that is gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_old = name.startswith(f"{PACKAGE}.") and _short(name) in MOVED
        return ModuleSpec(name, self) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(MOVED[_short(module.__name__)]):
            contents = vars(import_module(f"{PACKAGE}.{home}"))
            vars(module).update({name: value for name, value in contents.items() if not name.startswith("__")})
