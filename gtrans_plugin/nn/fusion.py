"""This file has the equations of GTrans: how layers are fused, and how the groups' predictions are mixed.

The paper's form (Yang et al. 2022) is `LayerFusion` on each side and `GroupMixer` after the decoder. Our v2 form is
`ChannelFusion` on each side and `WordShortcut` after the encoder; its fused values are one line of `SelfAttention`.
`models/gtrans.py` chooses among them by the flags, and `models/transformer.py` has the stacks that call them.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .candidates import WordScores

LEAST_FACTOR = 1e-20  # as good as 0, with a finite logarithm
STACKED_LAYERS = 8  # outputs that are weighed in one product; a deep stack's would take too much memory together
WORD_SHARE_START = -1.0  # before the sigmoid


def layer_groups(layers: int, size: int) -> list[range]:
    """Splits the layers into consecutive groups of `size`. The last group may be short."""
    return [range(start, min(start + size, layers)) for start in range(0, layers, size)]


class FadeIn(nn.Module):
    """Scales all but the top group by a factor that rises from 0 to 1 over the first `updates`, and stays there."""

    share: Tensor

    def __init__(self, updates: int) -> None:
        super().__init__()
        self.updates = updates
        self.register_buffer("share", torch.zeros(()))

    def set_num_updates(self, count: int) -> None:
        """Follows fairseq's count of updates. A later fine-tuning counts from 0 again, so the share never falls."""
        self.share.clamp_(min=min(1.0, count / self.updates))

    def factors(self, groups: int) -> Tensor:
        """Gives each group's factor [groups], in fp32."""
        return F.pad(self.share.float().expand(groups - 1), (0, 1), value=1.0)


class LayerFusion(nn.Module):
    """Takes the mean of the layers' outputs in each group. If `gated`, a learned sigmoid scales each output."""

    def __init__(self, groups: Sequence[Sequence[int]], gated: bool) -> None:
        super().__init__()
        self.set_groups(groups)
        self.gate_of = {layer: index for index, layer in enumerate(self.group_of)}
        self.gates = nn.Parameter(torch.zeros(len(self.gate_of))) if gated else None
        self.fade: FadeIn | None = None

    def set_groups(self, groups: Sequence[Sequence[int]]) -> None:
        """Chooses the layers that are fused. Every gate stays, so that the same weights load."""
        self.groups = [list(group) for group in groups]
        self.group_of = {layer: index for index, group in enumerate(groups) for layer in group}

    @property
    def depth(self) -> int:
        """Gives the number of layers that must run."""
        return self.groups[-1][-1] + 1

    @property
    def is_gated(self) -> bool:
        """Tells whether the layers' outputs are scaled, so that the result is no longer normalised."""
        return self.gates is not None

    def layer_weights(self) -> dict[int, float]:
        """Gives the learned weight of each layer that is read, by its number from 1. There may be none."""
        if (gates := self._gate_values()) is None:
            return {}
        weights = gates.tolist()
        return {layer + 1: weights[self.gate_of[layer]] for layer in self.group_of}

    def _gate_values(self) -> Tensor | None:
        if self.gates is None:
            return None
        values = self.gates.sigmoid()
        return values if self.fade is None else values * self.fade.factors(len(values)).to(values.dtype)

    @classmethod
    def for_encoder(cls, layers: int, size: int, kind: str) -> "LayerFusion":
        """Makes one group, of each group's last layer (`sparse`) or of every layer (`dense`)."""
        if kind == "none":
            return cls.last_layer(layers)
        fused_layers = range(layers) if kind == "dense" else [group[-1] for group in layer_groups(layers, size)]
        return cls([fused_layers], gated=True)

    @classmethod
    def for_decoder(cls, layers: int, size: int, kind: str) -> "LayerFusion":
        """Makes each group the mean of its layers (`dense`), or its last layer as it is (`sparse`)."""
        if kind == "none":
            return cls.last_layer(layers)
        groups = layer_groups(layers, size)
        return cls(groups, gated=True) if kind == "dense" else cls([g[-1:] for g in groups], gated=False)

    @classmethod
    def last_layer(cls, layers: int) -> "LayerFusion":
        """Makes the fusion of a plain Transformer, which takes the top layer alone."""
        return cls([[layers - 1]], gated=False)

    def forward(
        self, outputs: Iterable[Tensor], norm: Callable[[Tensor], Tensor] | None = None, embedded: Tensor | None = None
    ) -> Tensor:
        """Fuses the layers' outputs [...] into [groups, ...]. It takes them in turn, and holds only running sums.

        `norm` is applied to each output that is used: a pre-LN stream is not normalised.
        `embedded` is the first layer's input, which the paper's fusion does not read.
        """
        gates = None if (values := self._gate_values()) is None else values.unbind()
        sums: dict[int, Tensor] = {}
        for layer, output in enumerate(outputs):
            group = self.group_of.get(layer)
            if group is None:
                continue
            term = output if norm is None else norm(output)
            if gates is not None:
                term = term * (gates[self.gate_of[layer]] / len(self.groups[group]))
            sums[group] = sums[group] + term if group in sums else term
        return sums[0].unsqueeze(0) if len(sums) == 1 else torch.stack(list(sums.values()))

    def extra_repr(self) -> str:
        return f"groups={self.groups}, gated={self.is_gated}"


class ChannelFusion(LayerFusion):
    """Sums the input and each group's last layer, `w_0 * h_0 + sum_m w_m * h_m`, with a weight for each channel.

    It starts as the top layer alone. A weight may be negative, which a gate cannot: a decoder learns to take its input
    out of its prediction.
    """

    def __init__(self, layers: int, size: int, width: int) -> None:
        super().__init__([[group[-1] for group in layer_groups(layers, size)]], gated=False)
        # The axis of 1 keeps Muon from taking it for a matrix.
        self.weights = nn.Parameter(torch.cat([torch.zeros(len(self.group_of), 1, width), torch.ones(1, 1, width)]))

    @property
    def is_gated(self) -> bool:
        return True

    def layer_weights(self) -> dict[int, float]:
        """Gives each layer's mean weight over the channels. Layer 0 is the stack's input."""
        numbers = [0, *(layer + 1 for layer in self.group_of)]
        return dict(zip(numbers, self.weights.float().mean(dim=(1, 2)).tolist(), strict=True))

    def forward(
        self, outputs: Iterable[Tensor], norm: Callable[[Tensor], Tensor] | None = None, embedded: Tensor | None = None
    ) -> Tensor:
        """Sums the layers' outputs and their input, each [batch, length, width], to [1, batch, length, width].

        `norm` is applied to the sum.
        """
        assert embedded is not None
        terms = chain([embedded], (output for layer, output in enumerate(outputs) if layer in self.group_of))
        total = None
        for weights in self.weights.unsqueeze(1).split(STACKED_LAYERS):
            part = (torch.stack(list(islice(terms, len(weights)))) * weights).sum(dim=0)
            total = part if total is None else total + part
        assert total is not None
        return (total if norm is None else norm(total)).unsqueeze(0)


class WordShortcut(nn.Module):
    """Mixes each source word's own embedding into the encoder's result, by a learned share of each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.zeros(width))

    @property
    def share(self) -> Tensor:
        """Gives the word's share of each channel, [width]."""
        return (self.gates + WORD_SHARE_START).sigmoid()

    def forward(self, memory: Tensor, words: Tensor) -> Tensor:
        """Normalises and mixes two tensors [batch, length, width]."""
        memory, words = (F.layer_norm(x, x.shape[-1:]) for x in (memory, words))
        return torch.lerp(memory, words.to(memory.dtype), self.share.to(memory.dtype))


class GroupMixer(nn.Module):
    """Mixes the decoder's groups into one prediction, with the weights `psi = softmax(u / temperature)`.

    The `probability` mix is `sum_k psi_k softmax(W g_k)`. The `logit` mix is `softmax(W sum_k psi_k g_k)`,
    which needs one pass over the vocabulary for any number of groups.
    """

    chosen: Tensor  # the groups that predict, counted from 0

    def __init__(
        self, groups: int, temperature: float = 1.0, mix: str = "logit", chosen: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.register_buffer("chosen", torch.tensor(chosen or range(groups)), persistent=False)
        self.temperature = temperature
        self.mix = mix
        self.scores = nn.Parameter(torch.zeros(groups)) if groups > 1 else None
        self.fade: FadeIn | None = None

    def log_weights(self, features: Tensor) -> Tensor:
        """Gives `log psi` [groups], in fp32 or better, on the device of `features`."""
        dtype = torch.promote_types(features.dtype, torch.float32)
        if self.scores is None:
            return features.new_zeros(1, dtype=dtype)
        scores = self.scores.to(dtype) / self.temperature
        if self.fade is not None:
            scores = scores + self.fade.factors(len(scores)).clamp(min=LEAST_FACTOR).log()
        return scores[self.chosen].log_softmax(dim=0)

    def group_weights(self) -> dict[int, float]:
        """Gives the `psi` of each group that predicts, by its number from 1."""
        if self.scores is None:
            return {1: 1.0}
        return dict(zip((self.chosen + 1).tolist(), self.log_weights(self.scores).exp().tolist(), strict=True))

    def loss_inputs(self, features: Tensor, projection: nn.Module) -> dict[str, Tensor]:
        """Gives the groups' features, `log psi` and the output matrix, if there is one, which the loss needs.

        The model returns them, since `--find-unused-parameters` takes what its outputs do not depend on for unused.
        """
        inputs = {"features": features, "log_weights": self.log_weights(features)}
        matrix = getattr(projection, "weight", None)
        return inputs if matrix is None else inputs | {"projection": matrix.view_as(matrix)}

    def forward(self, features: Tensor, project: Callable[[Tensor], Tensor]) -> Tensor:
        """Turns features [groups, ..., width] into logits [..., vocabulary], whose softmax is the prediction."""
        if self.scores is None:
            return project(features[0])
        log_weights = self.log_weights(features)
        if self.mix == "logit":
            return project(weighted_sum(features, log_weights).to(features.dtype))
        return mix_log_probs(project(features).log_softmax(-1, log_weights.dtype), log_weights, self.mix)

    def word_scores(self, features: Tensor, project: Callable[[Tensor], Tensor]) -> WordScores:
        """Gives the prediction for the search. It works in place, so it has no gradient."""
        if self.scores is None or self.mix == "logit":
            logits = self(features, project).float()
            return WordScores(torch.log_softmax(logits, dim=-1, out=logits))
        logits = project(features).float()
        probs = torch.softmax(logits, dim=-1, out=logits)
        log_weights = self.log_weights(features)
        shares = (log_weights - log_weights.logcumsumexp(dim=0)).exp()  # of each group, among those so far
        for group in range(1, len(probs)):
            probs[0].lerp_(probs[group], shares[group])
        return WordScores(probs[0], are_logs=False)


def weighted_sum(parts: Tensor, log_weights: Tensor) -> Tensor:
    """Sums `parts` [groups, ...] over the groups, with the weights `exp(log_weights)` [groups]."""
    return (parts * _per_group(log_weights.exp(), parts)).sum(dim=0)


def mix_log_probs(log_probs: Tensor, log_weights: Tensor, mix: str) -> Tensor:
    """Mixes the groups' log-probabilities [groups, ..., vocabulary] into the prediction's [..., vocabulary]."""
    if mix == "logit":
        return weighted_sum(log_probs, log_weights).log_softmax(dim=-1)
    return (log_probs + _per_group(log_weights, log_probs)).logsumexp(dim=0)


def _per_group(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 1))
