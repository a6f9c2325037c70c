"""`--counted-embeddings`: a new run's tables start at word vectors that are counted from its training set."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.distributed import utils as distributed_utils
from fairseq.file_io import PathManager
from fairseq.trainer import Trainer
from torch import Tensor

from ..errors import InputError
from ..nn.word_vectors import word_vectors

logger = logging.getLogger(__name__)

MOST_TOKENS = 4_000_000  # of both sides; a larger corpus is sampled evenly


def start_tables(
    stock: Any, trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
) -> Any:
    """It comes before the optimiser and the moving average, which copy the weights."""
    if getattr(getattr(trainer.get_model(), "config", None), "counted_embeddings", False):
        if not PathManager.isfile(filename):
            with utils.set_torch_seed(trainer.cfg.common.seed):
                _fill_tables(trainer)
        elif reset_optimizer and Path(filename).parent != Path(trainer.cfg.checkpoint.save_dir):
            raise InputError(f"--counted-embeddings is for a new model, and this run takes its weights from {filename}")
    return stock(trainer, filename, reset_optimizer, *args, **kwargs)


@torch.no_grad()
def _fill_tables(trainer: Trainer) -> None:
    model = trainer.get_model()
    tables = [table.weight for table in dict.fromkeys([model.encoder.embed_tokens, model.decoder.embed_tokens])]
    sizes = [len(table) for table in tables]
    sources, targets = _training_pairs(trainer)
    if len(tables) > 1:  # the target's words then follow the source's
        targets = [target + sizes[0] for target in targets]
    widths = dict.fromkeys(table.size(1) for table in tables)
    by_width = {width: word_vectors(sources, targets, sum(sizes), width).split(sizes) for width in widths}
    for side, table in enumerate(tables):
        vectors = by_width[table.size(1)][side].to(table)
        table.copy_(vectors.where(vectors.any(dim=1, keepdim=True), table))  # a word that never occurs stays random
        if torch.distributed.is_initialized():  # the ranks' sums may round differently
            distributed_utils.broadcast(table, 0, distributed_utils.get_data_parallel_group())
    logger.info("the embeddings start at word vectors that were counted from %s pairs", f"{len(sources):,}")


def _training_pairs(trainer: Trainer) -> tuple[list[Tensor], list[Tensor]]:
    """Gives the sources and the targets of the first shard."""
    task, subset = trainer.task, trainer.cfg.dataset.train_subset
    task.load_dataset(subset, epoch=1, combine=True)
    dataset = task.dataset(subset)
    first = dataset[0] if len(dataset) else None
    if not isinstance(first, Mapping) or any(first.get(side) is None for side in ("source", "target")):
        raise InputError("--counted-embeddings needs a training set of sentence pairs, as --task translation has")
    stride = math.ceil(int(dataset.sizes.sum(dtype=int)) / MOST_TOKENS)
    pairs = [dataset[index] for index in range(0, len(dataset), stride)]
    return [pair["source"] for pair in pairs], [pair["target"] for pair in pairs]
