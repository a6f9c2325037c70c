"""This package registers the models. Each family has one file, over the parts that they share."""

import fairseq  # noqa: F401  (first: see registration.py)

from .admin import AdminModel
from .bart import BartTranslationModel
from .bytenet import ByteNetLanguageModel, ByteNetModel
from .cslm import CSLMModel
from .gru import GRUModel
from .gtrans import GTransModel
from .imported import ImportedModel

__all__ = [
    "AdminModel",
    "BartTranslationModel",
    "ByteNetLanguageModel",
    "ByteNetModel",
    "CSLMModel",
    "GRUModel",
    "GTransModel",
    "ImportedModel",
]
