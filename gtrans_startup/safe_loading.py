"""What torch's safe loading must know to open a fairseq checkpoint. It needs no fairseq."""

import argparse
from typing import Any

import numpy as np
import torch

# fairseq up to 0.9 stored its running statistics as objects of these classes. Nothing reads them any more.
OLD_METERS = ("AverageMeter", "StopwatchMeter", "TimeMeter")


def allow_checkpoint_contents() -> None:
    """torch 2.6+: no checkpoint loads (`Weights only load failed`).

    Safe loading stays on. It is told about the plain data that fairseq stores: the flags, and the numpy
    counts of `--eval-bleu`, under their names in numpy 1 and 2. An old fairseq's meters become plain namespaces.
    """
    rebuilders: list[Any] = [np.zeros(1).__reduce__()[0], np.float64().__reduce__()[0]]
    allowed: list[Any] = [
        argparse.Namespace,
        *((argparse.Namespace, f"fairseq.meters.{name}") for name in OLD_METERS),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bhilqBHILQefd"},
    ]
    for rebuild in rebuilders:
        allowed += [(rebuild, f"numpy.{core}.multiarray.{rebuild.__name__}") for core in ("core", "_core")]
    torch.serialization.add_safe_globals(allowed)
