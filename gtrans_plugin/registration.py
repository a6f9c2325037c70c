"""Joins this package to fairseq: the models, the repairs, and what each hook calls.

It runs inside the first `import fairseq`, which one of our own modules may be in the middle of. So each package
that is imported here starts by importing fairseq, before any of its modules is half loaded.
"""

from functools import cache
from typing import Any

from . import criterions, models, optim, tasks  # noqa: F401  (importing them registers them)
from .compat import hooks
from .compat.table import apply_repairs
from .hooks import clock, command_line, ema, optimizers, resuming, save_dir, stages, stopping, vocabulary
from .models import generator, matching


def register() -> None:
    """Called again as each of fairseq's decoding commands is imported, for that command's repairs."""
    _fill_hooks()
    apply_repairs()


@cache
def _fill_hooks() -> None:
    hooks.flag_defaults += [command_line.fine_tuning_defaults]
    hooks.flag_unknown += [command_line.explain_unknown]
    hooks.flags_parsed += [command_line.check_model_overrides]
    hooks.before_model += [command_line.complete_hydra_model]
    hooks.trainer_made += [vocabulary.record_for_stock_model, resuming.check_shards]
    hooks.around_resuming += [save_dir.claim, resuming.check_checkpoint, ema.start_if_missing, stages.wrap_again]
    hooks.around_resuming += [clock.restart_for_new_run]
    hooks.resumed += [ema.keep_rhythm, stopping.restore]
    hooks.before_optimizer += [optimizers.show_model]
    hooks.before_update += [stages.begin_update, clock.tell_time]
    hooks.around_saving += [save_dir.mark_first_save]
    hooks.extra_state += [stopping.state]
    hooks.before_ensemble += [matching.check_ensemble]
    hooks.checkpoint_read += [ema.use_if_asked]
    hooks.model_loaded += [vocabulary.check_for_stock_model, vocabulary.check_direction]
    hooks.generator_built += [generator.fit_limit_to_characters, generator.faster_generator]
    hooks.before_interactive += [_use_model_folder]


def _use_model_folder(cfg: Any) -> None:
    from .hooks.interactive import use_model_folder

    use_model_folder(cfg)
