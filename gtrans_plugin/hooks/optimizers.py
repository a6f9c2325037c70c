"""Optimisers that treat weights by their role, as Muon does. They have an `inspect_model`."""

from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.trainer import Trainer


def show_model(trainer: Trainer) -> None:
    """fairseq gives an optimiser only nameless tensors."""
    optimizer_class = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None))
    if hasattr(optimizer_class, "inspect_model"):
        optimizer_class.inspect_model(trainer.get_model(), trainer.cfg)
