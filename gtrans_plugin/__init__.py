"""Translation models for fairseq, which knows them once both packages are imported, in either order.

Each public name is loaded on first use, so importing this package imports neither torch nor fairseq.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

import gtrans_startup

from .errors import InputError, print_input_errors_plainly

if TYPE_CHECKING:
    from .inference.inspector import Inspector
    from .inference.labeller import Labeller
    from .inference.scorer import Scorer
    from .inference.translator import Translator
    from .models import (
        AdminModel,
        BartTranslationModel,
        ByteNetLanguageModel,
        ByteNetModel,
        CSLMModel,
        GRUModel,
        GTransModel,
    )
    from .models.parts import AttentionRule, Fusion, Place, ResidualRule, register_part

__all__ = [
    "AdminModel",
    "AttentionRule",
    "BartTranslationModel",
    "ByteNetLanguageModel",
    "ByteNetModel",
    "CSLMModel",
    "Fusion",
    "GRUModel",
    "GTransModel",
    "InputError",
    "Inspector",
    "Labeller",
    "Place",
    "ResidualRule",
    "Scorer",
    "Translator",
    "register_part",
]
_USERS_OF_MODELS = ("Inspector", "Labeller", "Scorer", "Translator")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    is_model = name.endswith("Model")
    home = f".inference.{name.lower()}" if name in _USERS_OF_MODELS else ".models" if is_model else ".models.parts"
    return getattr(import_module(home, __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _register(_imported: object) -> None:
    import_module(".registration", __name__).register()


gtrans_startup.install()  # a notebook that has just installed the package has not run its .pth file
print_input_errors_plainly()
# Importing fairseq otherwise asks for tensorboardX, which only its speech tasks use.
logging.getLogger("fairseq.tasks.text_to_speech").setLevel(logging.WARNING)
for _module in ("fairseq", "fairseq_cli.generate", "fairseq_cli.interactive"):
    wrapt.register_post_import_hook(_register, _module)
