"""Translation models for fairseq. Importing this package, as `--user-dir` does, registers them."""

from . import compat, criterions, models, optim, tasks  # noqa: F401  (`compat` first: it lets fairseq be imported)
from .compat import decoding, folders, hooks, loading, ngrams, saving, training
from .errors import InputError, print_input_errors_plainly
from .generator import faster_generator, fit_limit_to_characters
from .models import (
    AdminModel,
    BartTranslationModel,
    ByteNetLanguageModel,
    ByteNetModel,
    CSLMModel,
    GRUModel,
    GTransModel,
)
from .scorer import Scorer
from .translator import Translator

__all__ = [
    "AdminModel",
    "BartTranslationModel",
    "ByteNetLanguageModel",
    "ByteNetModel",
    "CSLMModel",
    "GRUModel",
    "GTransModel",
    "InputError",
    "Scorer",
    "Translator",
]

print_input_errors_plainly()
hooks.show_models_to_optimizers()
hooks.wrap_generators(fit_limit_to_characters)
hooks.wrap_generators(faster_generator)
loading.check_loaded_checkpoints()
loading.bind_stock_models()
loading.check_resumed_runs()
hooks.let_models_choose_what_is_trained()
folders.accept_colons()
folders.name_missing_data()
saving.save_atomically()
training.skip_long_validation_sentences()
training.autocast_on_cpus()
training.keep_bf16_off_tpus()
training.run_ranks_on_cpus()
decoding.guard_decoding_commands()
ngrams.repair_ngram_blocking()
