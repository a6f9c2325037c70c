"""`--criterion token_classification` is the cross-entropy of each word's label."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from fairseq import metrics
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import FairseqTask
from torch import Tensor

from ..errors import InputError

HEAD = "token_classification_head"
NO_LABEL = -100  # wherever no word has just ended


def label_logits(model: Any, net_input: Mapping[str, Tensor]) -> Tensor:
    """Gives logits [batch, length, labels] in fp32, from the decoder's top state."""
    states, _ = model(**net_input, features_only=True, return_all_hiddens=False)
    return model.classification_heads[HEAD](states).float()


@register_criterion("token_classification", dataclass=FairseqDataclass)
class TokenClassificationCriterion(FairseqCriterion):
    def __init__(self, task: FairseqTask) -> None:
        super().__init__(task)
        if getattr(task.cfg, "_name", None) != "token_classification":
            raise InputError("--criterion token_classification needs --task token_classification")

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        logits, target = label_logits(model, sample["net_input"]).flatten(0, 1), sample["target"].flatten()
        loss = F.cross_entropy(logits, target, ignore_index=NO_LABEL, reduction="sum")
        logged = {
            "loss": loss.detach(),
            "correct": (logits.argmax(dim=1) == target).sum(),
            "sample_size": sample["nwords"],
            **{name: sample[name] for name in ("ntokens", "nsentences")},
        }
        return loss, sample["nwords"], logged

    @staticmethod
    def reduce_metrics(logging_outputs: Sequence[Mapping[str, Any]]) -> None:
        """Logs the loss in bits a word, and the accuracy in percent of the words."""
        loss, correct, words = (
            sum(logged.get(name, 0) for logged in logging_outputs) for name in ("loss", "correct", "sample_size")
        )
        metrics.log_scalar("loss", loss / words / math.log(2), words, round=4)
        metrics.log_scalar("accuracy", 100 * correct / words, words, round=2)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
