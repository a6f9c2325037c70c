"""What a GTrans model's fusion has learned."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loading.models import load_model
from ..models import GTransModel
from ..models.transformer import TransformerCore
from ..store.checkpoint import updates_of

ENCODER, DECODER, GROUPS = KINDS = ("encoder layer weights", "decoder layer weights", "group weights")


def fusion_weights(data: Path, path: Path) -> dict[str, Any]:
    """Each kind of weight, by the number of its layer or group. A kind that the model lacks is empty."""
    model = load_model(data, [path], languages=None).model
    if not isinstance(model, GTransModel):
        raise InputError(f"{path} is not a GTrans model, so it has no fusion; --sentence shows its attention")
    updates = updates_of(path)
    return {"checkpoint": str(path), "updates": updates, **weights_of(model)}


def weights_of(model: TransformerCore) -> dict[str, dict[int, float]]:
    return {
        ENCODER: model.encoder.fusion.layer_weights(),
        DECODER: model.decoder.fusion.layer_weights(),
        GROUPS: model.decoder.mixer.group_weights(),
    }
