"""`--criterion fused_probability` is GTrans's loss, and label-smoothed cross-entropy for any other model."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from omegaconf import II
from torch import Tensor

from ..errors import InputError
from ..models.base import GroupDecoder
from ..nn.cutoff import cutting_second_half
from ..nn.loss import fused_loss
from ..nn.objectives import AnyObjective, Losses, Objective, RDrop, SimCut
from .whole_forward import can_fuse_loss, with_groups

GroupLoss: Any = ChoiceEnum(["weighted", "mixture"])
ACCURACY_CHUNK = 512
SIMCUT_RATE = 0.05


@dataclass
class FusedProbabilityConfig(FairseqDataclass):
    label_smoothing: float = field(
        default=0.0, metadata={"help": "the share of each label that is spread over the other words"}
    )
    group_loss: GroupLoss = field(
        default="weighted",
        metadata={"help": "the weighted sum of the groups' losses (the paper's), or the loss of their mixture"},
    )
    sentence_avg: bool = II("optimization.sentence_avg")
    rdrop_alpha: float = field(
        default=0.0, metadata={"help": "R-Drop: train on two dropout passes, with this weight on their divergence"}
    )
    simcut_alpha: float = field(
        default=0.0, metadata={"help": "SimCut: add a pass with tokens cut out, with this weight on its divergence"}
    )
    simcut_rate: float = field(
        default=SIMCUT_RATE, metadata={"help": "the share of the tokens whose embeddings SimCut sets to zero"}
    )
    report_accuracy: bool = field(default=False, metadata={"help": "log the share of tokens that are predicted first"})
    ignore_prefix_size: int = field(
        default=0, metadata={"help": "leave each target's first N tokens, such as a language tag, out of the loss"}
    )


@register_criterion("fused_probability", dataclass=FusedProbabilityConfig)
class FusedProbabilityCriterion(FairseqCriterion):
    def __init__(
        self,
        task: FairseqTask,
        label_smoothing: float = 0.0,
        group_loss: str = "weighted",
        sentence_avg: bool = False,
        rdrop_alpha: float = 0.0,
        report_accuracy: bool = False,
        simcut_alpha: float = 0.0,
        simcut_rate: float = SIMCUT_RATE,
        ignore_prefix_size: int = 0,
    ) -> None:
        super().__init__(task)
        if ignore_prefix_size < 0:
            raise InputError(f"--ignore-prefix-size must be at least 0, not {ignore_prefix_size}")
        self.ignore_prefix_size = ignore_prefix_size
        if not 0 <= label_smoothing < 1:
            raise InputError(f"--label-smoothing must be at least 0 and below 1, not {label_smoothing}")
        for name, alpha in (("--rdrop-alpha", rdrop_alpha), ("--simcut-alpha", simcut_alpha)):
            if not 0 <= alpha < math.inf:
                raise InputError(f"{name} must be at least 0, not {alpha}")
        if not 0 <= simcut_rate < 1:
            raise InputError(f"--simcut-rate must be at least 0 and below 1, not {simcut_rate}")
        if rdrop_alpha and simcut_alpha:
            raise InputError("--rdrop-alpha and --simcut-alpha each take the second pass; give one of them")
        if simcut_rate != SIMCUT_RATE and not simcut_alpha:
            raise InputError("--simcut-rate has no use without --simcut-alpha")
        self.rdrop_alpha, self.simcut_alpha, self.simcut_rate = rdrop_alpha, simcut_alpha, simcut_rate
        self.report_accuracy = report_accuracy
        self.label_smoothing = label_smoothing
        self.group_loss = str(group_loss)
        self.sentence_avg = sentence_avg

    def forward(self, model: BaseFairseqModel, sample: dict[str, Any]) -> tuple[Tensor, int, dict[str, Any]]:
        tokens, sentences = sample["ntokens"], len(sample["target"])
        # As in fairseq's criterion, the loss is still divided by all the tokens.
        scored = self._without_prefix(sample) if self.ignore_prefix_size else sample
        with cutting_second_half(model, self.simcut_rate) if self.simcut_alpha and model.training else nullcontext():
            losses, log_weights, correct = self._measure(model, scored if scored["ntokens"] else sample)
        if not scored["ntokens"]:  # the ranks still exchange a gradient, of 0
            losses, correct = Losses(*(0 * part for part in losses)), None if correct is None else 0 * correct
        sample_size = sentences if self.sentence_avg else tokens
        log = {
            "loss": losses.loss.detach(),
            "nll_loss": losses.nll,
            "ntokens": tokens,
            "nsentences": sentences,
            "sample_size": sample_size,
        }
        if correct is not None:
            log["n_correct"], log["total"] = correct, scored["ntokens"]
        if len(log_weights) > 1:
            weights = log_weights.detach().exp() * tokens  # logs are summed, then divided by the tokens
            for group, (weight, nll) in enumerate(zip(weights, losses.group_nll, strict=True), start=1):
                log[f"group{group}_weight"], log[f"group{group}_loss"] = weight, nll
        return losses.loss, sample_size, log

    def _without_prefix(self, sample: dict[str, Any]) -> dict[str, Any]:
        """Makes the targets' first tokens padding. Counting the rest is this criterion's one wait for the device."""
        is_real = sample["target"] != self.padding_idx
        is_scored = is_real & (is_real.cumsum(dim=1) > self.ignore_prefix_size)
        target = sample["target"].masked_fill(~is_scored, self.padding_idx)
        return sample | {"target": target, "ntokens": int(is_scored.sum())}

    def _measure(self, model: BaseFairseqModel, sample: dict[str, Any]) -> tuple[Losses, Tensor, Tensor | None]:
        """Gives the losses, `log psi`, and under `--report-accuracy` the count of rightly predicted tokens."""
        target = sample["target"].flatten()
        # The count is known, so sorting finds the real tokens with no wait for the device.
        real = (target == self.padding_idx).to(torch.uint8).argsort(stable=True)[: sample["ntokens"]]
        target = target[real]

        inputs, passes = sample["net_input"], 2 if (self.rdrop_alpha or self.simcut_alpha) and model.training else 1
        if passes == 2:
            inputs = utils.apply_to_sample(lambda tensor: torch.cat([tensor, tensor]), inputs)

        if not can_fuse_loss(model):
            return self._measure_whole(model, model(**inputs), passes, real, target)
        decoder, (features, extra) = model.decoder, model(**inputs, features_only=True)
        features = _real_tokens(features, passes, real).flatten(0, 1)
        objective = self._objective(Objective(self.group_loss, decoder.mixer.mix, self.label_smoothing), passes)
        log_weights = extra["log_weights"]
        correct = _count_correct(decoder, features[: len(log_weights)], target) if self.report_accuracy else None
        losses = fused_loss(features, extra["projection"], log_weights, target, objective, None, extra.get("new_rows"))
        return losses, log_weights, correct

    def _measure_whole(
        self, model: BaseFairseqModel, output: Any, passes: int, real: Tensor, target: Tensor
    ) -> tuple[Losses, Tensor, Tensor | None]:
        """Scores the prediction that the model itself makes of its `output`."""
        log_probs = model.get_normalized_probs(output, log_probs=True)
        log_probs = log_probs.reshape(passes, -1, log_probs.size(-1)).index_select(1, real)
        alone = log_probs.new_zeros(1, dtype=torch.float32)
        objective = self._objective(Objective("mixture", smoothing=self.label_smoothing), passes)
        correct = (log_probs[0].argmax(dim=1) == target).sum() if self.report_accuracy else None
        losses, decoder = objective.value(log_probs, alone, target), getattr(model, "decoder", None)
        extra = output[1] if isinstance(decoder, GroupDecoder) and isinstance(output[1], dict) else {}
        if decoder is None or len(extra.get("log_weights", alone)) == 1:
            return losses, alone, correct
        features = _real_tokens(extra["features"], passes, real)[: 1 if self.simcut_alpha else passes]
        of_groups = Objective(self.group_loss, decoder.mixer.mix, self.label_smoothing)
        logits, log_weights = decoder.output_projection(features), extra["log_weights"]
        return with_groups(losses, logits, log_weights, target, of_groups), log_weights, correct

    def _objective(self, of_one_pass: Objective, passes: int) -> AnyObjective:
        if passes == 1:
            return of_one_pass
        return RDrop(of_one_pass, self.rdrop_alpha) if self.rdrop_alpha else SimCut(of_one_pass, self.simcut_alpha)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        def total(key: str) -> Any:
            # fairseq waits for the device here in any case, and its meters would take a call for each sum of tensors.
            return utils.item(sum(log.get(key, 0) for log in logging_outputs))

        tokens, sample_size = total("ntokens"), total("sample_size")
        metrics.log_scalar("loss", total("loss") / sample_size / math.log(2), sample_size, round=3)
        metrics.log_scalar("nll_loss", total("nll_loss") / tokens / math.log(2), tokens, round=3)
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))
        if "n_correct" in logging_outputs[0]:
            metrics.log_scalar("accuracy", 100 * total("n_correct") / max(total("total"), 1), total("total"), round=3)
        for key in logging_outputs[0]:
            if key.startswith("group"):
                unit = math.log(2) if key.endswith("_loss") else 1
                metrics.log_scalar(key, total(key) / tokens / unit, tokens, priority=30, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _real_tokens(features: Tensor, passes: int, real: Tensor) -> Tensor:
    """Turns [groups, passes * batch, length, width] into [passes, groups, tokens, width]."""
    return features.unflatten(1, (passes, -1)).transpose(0, 1).flatten(2, 3).index_select(2, real)


@torch.no_grad()
def _count_correct(decoder: GroupDecoder, features: Tensor, target: Tensor) -> Tensor:
    """Counts the targets that `features` [groups, tokens, width] rank first, a few tokens at a time."""
    chunks = zip(features.split(ACCURACY_CHUNK, dim=1), target.split(ACCURACY_CHUNK), strict=True)
    return torch.stack([(decoder.output_layer(part).argmax(dim=1) == labels).sum() for part, labels in chunks]).sum()
