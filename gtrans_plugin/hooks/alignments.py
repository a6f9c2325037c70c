"""Word alignments come from attention. A model without any is refused in one line, where fairseq would crash."""

from collections.abc import Sequence
from typing import Any

from fairseq.sequence_generator import SequenceGeneratorWithAlignment

from ..errors import InputError
from ..models.attention_free import AttentionFreeDecoder


def check_generator(stock: Any, task: Any, models: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    generator = stock(task, models, *args, **kwargs)
    if isinstance(generator, SequenceGeneratorWithAlignment) and all(
        isinstance(getattr(model, "decoder", None), AttentionFreeDecoder) for model in models
    ):
        raise InputError("--print-alignment needs attention, which this model does not have")
    return generator


def check_guided_loss(stock: Any, criterion: Any, sample: dict[str, Any], output: tuple[Any, ...]) -> Any:
    extra = output[1] if len(output) > 1 else None
    if not isinstance(extra, dict) or (attention := extra.get("attn")) is None or attention[0] is None:
        raise InputError("--criterion label_smoothed_cross_entropy_with_alignment needs a model with attention")
    return stock(criterion, sample, output)
