"""The moving average of the weights that `--store-ema` keeps."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..compat.hooks import Resume
from ..errors import InputError

logger = logging.getLogger(__name__)


def use_if_asked(path: str, overrides: Mapping[str, Any], state: dict[str, Any]) -> None:
    """`--model-overrides "{'use_ema': True}"` puts the average in place of the weights."""
    if overrides.get("use_ema"):
        if "ema" not in state["extra_state"]:
            raise InputError(f"{path} holds no EMA: only a run with --store-ema saves one")
        state["model"] = state["extra_state"]["ema"]


@contextmanager
def start_if_missing(run: Resume) -> Iterator[None]:
    """After a checkpoint without an average, it starts at the loaded weights. fairseq has deleted them by then."""
    settings = run.trainer.cfg.ema
    if not settings.store_ema or run.state is None or "ema" in run.state["extra_state"]:
        yield
        return
    settings.store_ema = False
    yield
    settings.store_ema = True
    logger.info("%s holds no EMA, so it starts at that checkpoint's weights", run.path)
    run.trainer.ema.restore(run.trainer.get_model().state_dict(), build_fp32_params=settings.ema_fp32)


def keep_rhythm(run: Resume, _extra_state: dict[str, Any]) -> None:
    """fairseq would count `--ema-update-freq` from the restart."""
    settings = run.trainer.cfg.ema
    if settings.store_ema:
        run.trainer.ema.update_freq_counter = run.trainer.get_num_updates() % max(settings.ema_update_freq, 1)
