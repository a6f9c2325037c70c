"""R-Drop (Liang et al. 2021, arXiv 2106.14448): two dropout passes, and a penalty where they disagree."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .fusion import mix_log_probs
from .objectives import Losses, Objective


@dataclass(frozen=True)
class RDrop:
    """Half the paper's loss, so that it compares with one pass's: `(L1 + L2) / 2 + alpha / 4 (KL(P1|P2) + KL(P2|P1))`.

    Its `logits` are [2 * groups, tokens, vocabulary], the first pass's groups first. P is the fused prediction.
    """

    objective: Objective
    alpha: float

    def value(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        penalty = self.penalty(logits, log_weights)  # first: the objective may overwrite the logits
        return _joined([self.objective.value(half, log_weights, target) for half in logits.chunk(2)], penalty)

    def value_and_gradients(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        inputs = (logits.detach().requires_grad_(), log_weights.detach().requires_grad_())
        with torch.enable_grad():
            penalty = self.penalty(*inputs)
        logits_grad, log_weights_grad = torch.autograd.grad(penalty, inputs)
        passes = []
        for half, half_grad in zip(logits.chunk(2), logits_grad.chunk(2), strict=True):
            losses, own_grad, weights_grad = self.objective.value_and_gradients(half, log_weights, target)
            passes.append(losses)
            half_grad.add_(own_grad, alpha=0.5)
            log_weights_grad = log_weights_grad + weights_grad / 2
        return _joined(passes, penalty.detach()), logits_grad, log_weights_grad

    def penalty(self, logits: Tensor, log_weights: Tensor) -> Tensor:
        log_probs = logits.log_softmax(-1, log_weights.dtype)
        first, second = (mix_log_probs(half, log_weights, self.objective.mix) for half in log_probs.chunk(2))
        return self.alpha / 4 * ((first.exp() - second.exp()) * (first - second)).sum()


def _joined(passes: list[Losses], penalty: Tensor) -> Losses:
    mean = Losses(*((first + second) / 2 for first, second in zip(*passes, strict=True)))
    return mean._replace(loss=mean.loss + penalty)
