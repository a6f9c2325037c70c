"""What a GTrans model's fusion has learned."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from sacrebleu.metrics import BLEU

from .checkpoint_file import read_checkpoint
from .checkpoints.load import load_models
from .errors import InputError
from .models import GTransModel
from .nn.fusion import LayerFusion
from .translator import Translator

ENCODER, DECODER, GROUPS = KINDS = ("encoder layer weights", "decoder layer weights", "group weights")


@torch.no_grad()
def fusion_weights(data: Path, path: Path) -> dict[str, Any]:
    """Each kind of weight, by the number of its layer or group. A kind that the model lacks is empty."""
    (model,), _, _ = load_models(data, [path], any_direction=True)
    if not isinstance(model, GTransModel):
        raise InputError(f"{path} is not a GTrans model, so it has no fusion")
    mixer = model.decoder.mixer
    psi = mixer.log_weights(model.decoder.output_projection.weight).exp().tolist()
    numbers = [1] if mixer.scores is None else (mixer.chosen + 1).tolist()
    return {
        "checkpoint": str(path),
        "updates": read_checkpoint(path)["optimizer_history"][-1]["num_updates"],
        ENCODER: _gates(model.encoder.fusion),
        DECODER: _gates(model.decoder.fusion),
        GROUPS: dict(zip(numbers, psi, strict=True)),
    }


def _gates(fusion: LayerFusion) -> dict[int, float]:
    if fusion.gates is None:
        return {}
    return {layer + 1: fusion.gates[fusion.gate_of[layer]].sigmoid().item() for layer in fusion.group_of}


def group_scores(
    data: Path, path: Path, groups: Sequence[int], sources: list[str], references: list[str], **options: Any
) -> tuple[dict[str, float], str]:
    """The BLEU of all the groups, and of each alone; and sacreBLEU's signature."""
    bleu = BLEU(references=[references])
    choices: dict[str, dict[str, str]] = {"all": {}}
    choices |= {str(group): {"decoder_groups": str(group)} for group in groups if len(groups) > 1}
    scores = {
        name: round(
            bleu.corpus_score(Translator(data, path, model_overrides=choice, **options).translate(sources), None).score,
            2,
        )
        for name, choice in choices.items()
    }
    return scores, str(bleu.get_signature())
