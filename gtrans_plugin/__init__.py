"""GTrans and Admin for fairseq. Importing this package, as `--user-dir` does, registers them."""

from . import compat, criterions, models, optim  # noqa: F401  (`compat` first: it lets fairseq be imported)
from .compat.hooks import show_models_to_optimizers, wrap_generators
from .compat.ngrams import repair_ngram_blocking
from .errors import InputError, print_input_errors_plainly
from .generator import faster_generator
from .models import AdminModel, GTransModel
from .translator import Translator

__all__ = ["AdminModel", "GTransModel", "InputError", "Translator"]

print_input_errors_plainly()
repair_ngram_blocking()
show_models_to_optimizers()
wrap_generators(faster_generator)
