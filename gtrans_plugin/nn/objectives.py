"""This file has the two losses over a decoder's groups, R-Drop and SimCut, for logits that fit in memory.

The losses take `logits` [groups, tokens, vocabulary], `log psi` [groups] and `target` [tokens]. They compute in the
precision of `log psi`, and smooth labels as fairseq does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .fusion import mix_log_probs


class Losses(NamedTuple):
    """Holds sums over the tokens, in nats. Only `loss` has a gradient."""

    loss: Tensor
    nll: Tensor  # of the fused prediction, not smoothed
    group_nll: Tensor  # [groups]


@dataclass(frozen=True)
class Objective:
    """The `weighted` loss is `sum_k psi_k CE(P_k)`. The `mixture` loss is `CE(P)`, where `mix` gives P."""

    kind: str = "weighted"
    mix: str = "probability"
    smoothing: float = 0.0

    def value(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        """Gives the losses alone. It may overwrite `logits`."""
        if self.kind == "mixture":
            return self.mixture(logits, log_weights, target)
        mixed = mix_log_probs(logits, log_weights, "logit") if self.mix == "logit" and len(logits) > 1 else None
        losses = self.weighted(logits, _sums(logits, log_weights.dtype), log_weights, target)[0]
        return losses if mixed is None else losses._replace(nll=-_at(mixed, target).sum())

    def value_and_gradients(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        """Gives the losses, and the gradients of `logits` and `log_weights`. It may overwrite `logits`."""
        if self.kind == "weighted":
            losses, shares = self.weighted(logits, _sums(logits, log_weights.dtype), log_weights, target)
            weights = log_weights.exp().view(-1, 1, 1)
            return (
                losses,
                torch.addcmul(-weights * self.smoothing_per_word(logits.size(2)), logits, weights, out=logits),
                shares,
            )
        inputs = (logits.detach().requires_grad_(), log_weights.detach().requires_grad_())
        with torch.enable_grad():
            losses = self.mixture(*inputs, target)
        logits_grad, log_weights_grad = torch.autograd.grad(losses.loss, inputs)
        return losses._replace(loss=losses.loss.detach()), logits_grad, log_weights_grad

    def mixture(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        """Gives the mixture loss, for autograd. With one group it is plain label-smoothed cross-entropy."""
        per_word = self.smoothing_per_word(logits.size(2))
        log_probs = logits.log_softmax(-1, log_weights.dtype)
        mixed = mix_log_probs(log_probs, log_weights, self.mix)
        nll = -_at(mixed, target).sum()
        loss = (1 - self.smoothing - per_word) * nll - per_word * mixed.sum() if per_word else nll
        return Losses(loss, nll.detach(), -_at(log_probs.detach(), target).sum(dim=(1, 2)))

    def weighted(self, logits: Tensor, sums: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor]:
        """Gives the weighted loss and the gradient of `log_weights`, from each row's `sums` [groups, tokens, 1].

        It overwrites `logits` with the errors `E_k`; the gradient of group k's logits is `psi_k (E_k - per_word)`.
        `nll` is the probability mix's under either mix: the logit mix would take another softmax only to be logged.
        """
        vocabulary = logits.size(2)
        per_word = self.smoothing_per_word(vocabulary)
        on_target = 1 - self.smoothing - per_word
        target_log_probs, log_mass = _errors_in_place(logits, target, on_target, log_weights.dtype)

        each = -on_target * target_log_probs - per_word * (sums - vocabulary * log_mass)
        shares = log_weights.exp() * each.sum(dim=(1, 2))  # psi_k times a loss is its own derivative by log psi_k
        nll = -mix_log_probs(target_log_probs, log_weights, "probability").sum()
        return Losses(shares.sum(), nll, -target_log_probs.sum(dim=(1, 2))), shares

    def smoothing_per_word(self, vocabulary: int) -> float:
        """Gives the share of a smoothed label that every word gets. The target gets the rest as well."""
        return self.smoothing / (vocabulary - 1)


@dataclass(frozen=True)
class RDrop:
    """R-Drop trains on two dropout passes, with a penalty where they disagree (Liang et al. 2021, arXiv 2106.14448).

    The loss is half the paper's, so that it compares with one pass's: `(L1 + L2) / 2 + alpha / 4 (KL(P1|P2) +
    KL(P2|P1))`.

    Its `logits` are [2 * groups, tokens, vocabulary], the first pass's groups first. P is the fused prediction.
    """

    objective: Objective
    alpha: float

    def value(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        penalty = self.penalty(logits, log_weights)  # first: the objective may overwrite the logits
        return _joined([self.objective.value(half, log_weights, target) for half in logits.chunk(2)], penalty)

    def value_and_gradients(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        penalty, logits_grad, log_weights_grad = self._penalty_and_gradients(logits, log_weights)
        passes = []
        for half, half_grad in zip(logits.chunk(2), logits_grad.chunk(2), strict=True):
            losses, own_grad, weights_grad = self.objective.value_and_gradients(half, log_weights, target)
            passes.append(losses)
            half_grad.add_(own_grad, alpha=0.5)
            log_weights_grad = log_weights_grad + weights_grad / 2
        return _joined(passes, penalty), logits_grad, log_weights_grad

    def penalty(self, logits: Tensor, log_weights: Tensor) -> Tensor:
        first, second = _predictions(logits, log_weights, self.objective.mix)
        return self.alpha / 4 * ((first.exp() - second.exp()) * (first - second)).sum()

    def _penalty_and_gradients(self, logits: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if len(log_weights) > 1:
            return _by_autograd(self.penalty, logits, log_weights)
        # With one group, the first gradient is `P1 (log P1 - log P2 - KL(P1|P2)) + P1 - P2`, and the second mirrors it.
        both = logits.log_softmax(-1, log_weights.dtype)
        gaps = both[0] - both[1]
        gradients = both.exp_() * gaps
        gradients[1].neg_()
        divergences = gradients.sum(dim=2, keepdim=True)
        gradients.addcmul_(both, 1 - divergences)
        gradients[0] -= both[1]
        gradients[1] -= both[0]
        weight = self.alpha / 4
        return weight * divergences.sum(), gradients.mul_(weight).to(logits.dtype), torch.zeros_like(log_weights)


@dataclass(frozen=True)
class SimCut:
    """SimCut adds a pass in which some token embeddings are zero (Gao et al. 2022, arXiv 2206.02368).

    The loss is `L1 + alpha KL(P1|P2)`, with gradients through both passes. Its `logits` are as R-Drop's.
    """

    objective: Objective
    alpha: float

    def value(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> Losses:
        penalty = self.penalty(logits, log_weights)  # first: the objective may overwrite the logits
        losses = self.objective.value(logits[: len(log_weights)], log_weights, target)
        return losses._replace(loss=losses.loss + penalty)

    def value_and_gradients(self, logits: Tensor, log_weights: Tensor, target: Tensor) -> tuple[Losses, Tensor, Tensor]:
        penalty, logits_grad, log_weights_grad = self._penalty_and_gradients(logits, log_weights)
        groups = len(log_weights)
        losses, own_grad, weights_grad = self.objective.value_and_gradients(logits[:groups], log_weights, target)
        logits_grad[:groups] += own_grad
        return losses._replace(loss=losses.loss + penalty), logits_grad, log_weights_grad + weights_grad

    def penalty(self, logits: Tensor, log_weights: Tensor) -> Tensor:
        first, second = _predictions(logits, log_weights, self.objective.mix)
        return self.alpha * (first.exp() * (first - second)).sum()

    def _penalty_and_gradients(self, logits: Tensor, log_weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if len(log_weights) > 1:
            return _by_autograd(self.penalty, logits, log_weights)
        # With one group, the gradients are `P1 (log P1 - log P2 - KL)` and `P2 - P1`, which take far fewer passes.
        both = logits.log_softmax(-1, log_weights.dtype)
        terms = both[0] - both[1]
        first, second = both.exp_()
        divergences = terms.mul_(first).sum(dim=1, keepdim=True)
        second.sub_(first)
        torch.addcmul(terms, first, divergences, value=-1, out=first)
        return self.alpha * divergences.sum(), both.mul_(self.alpha).to(logits.dtype), torch.zeros_like(log_weights)


AnyObjective = Objective | RDrop | SimCut


def _by_autograd(
    penalty_of: Callable[[Tensor, Tensor], Tensor], logits: Tensor, log_weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    inputs = (logits.detach().requires_grad_(), log_weights.detach().requires_grad_())
    with torch.enable_grad():
        penalty = penalty_of(*inputs)
    logits_grad, log_weights_grad = torch.autograd.grad(penalty, inputs)
    return penalty.detach(), logits_grad, log_weights_grad


def _predictions(logits: Tensor, log_weights: Tensor, mix: str) -> list[Tensor]:
    """Gives each of two passes' log-probabilities [tokens, vocabulary]."""
    return [mix_log_probs(half, log_weights, mix) for half in logits.log_softmax(-1, log_weights.dtype).chunk(2)]


def _joined(passes: list[Losses], penalty: Tensor) -> Losses:
    mean = Losses(*((first + second) / 2 for first, second in zip(*passes, strict=True)))
    return mean._replace(loss=mean.loss + penalty)


def _errors_in_place(logits: Tensor, target: Tensor, on_target: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Overwrites `logits` with their softmax, less `on_target` at each target.

    Gives the targets' log-probabilities and the log of each row's normaliser, both [groups, tokens, 1].
    """
    precise = logits.to(dtype)
    of_target = _at(precise, target)
    if precise is logits or logits.is_cpu:  # the best word's probability cannot underflow, so it gives the normaliser
        best = precise.amax(dim=2, keepdim=True)
        errors = torch.softmax(precise, 2, out=precise)
        log_mass = best - errors.amax(dim=2, keepdim=True).log()
        target_log_probs = of_target - log_mass
    else:
        target_log_probs = _at(torch.log_softmax(precise, 2, out=precise), target)
        errors = torch.exp(precise, out=logits)  # the way back to half precision, in the same pass
        log_mass = of_target - target_log_probs
    errors.scatter_(2, _places(errors, target), (target_log_probs.exp() - on_target).to(errors.dtype))
    if errors is not logits:
        logits.copy_(errors)
    return target_log_probs, log_mass


def _sums(logits: Tensor, dtype: torch.dtype) -> Tensor:
    return logits.sum(dim=2, keepdim=True, dtype=dtype)


def _places(values: Tensor, target: Tensor) -> Tensor:
    return target.expand(values.shape[:-1]).unsqueeze(-1)


def _at(values: Tensor, target: Tensor) -> Tensor:
    """Picks the targets' entries [..., tokens, 1] from `values` [..., tokens, vocabulary]."""
    return values.gather(-1, _places(values, target))
