"""GTrans and Admin written straight from the equations, on fairseq's own layers, sharing no code with ours.

The tests hold our models against it. It is also a `--user-dir`, as which the benchmarks time it.
"""

import math

import torch
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
    label_smoothed_nll_loss,
)
from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import TransformerDecoder, TransformerEncoder, TransformerModel, base_architecture
from torch import nn


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


class NaiveEncoder(TransformerEncoder):
    def __init__(self, args, dictionary, embed_tokens):
        super().__init__(args, dictionary, embed_tokens)
        self.kind = getattr(args, "encoder_group_type", "sparse")
        self.size = args.encoder_group_layers if self.kind == "sparse" else 1
        if self.kind != "none":
            self.w = nn.Parameter(torch.zeros(math.ceil(args.encoder_layers / self.size)))
            self.fused_norm = nn.LayerNorm(args.encoder_embed_dim)

    def forward(self, src_tokens, src_lengths=None, **_):
        out = super().forward(src_tokens, src_lengths, return_all_hiddens=True)
        if self.kind != "none":
            taps = [group[-1] for group in chunks(out["encoder_states"][1:], self.size)]
            fused = sum(torch.sigmoid(w) * h for w, h in zip(self.w, taps, strict=True)) / len(taps)
            out["encoder_out"] = [self.fused_norm(fused)]
        out["encoder_states"] = []
        return out


class NaiveDecoder(TransformerDecoder):
    def __init__(self, args, dictionary, embed_tokens):
        super().__init__(args, dictionary, embed_tokens)
        self.kind = getattr(args, "decoder_group_type", "dense")
        self.size = args.decoder_layers if self.kind == "none" else args.decoder_group_layers
        self.mix = getattr(args, "group_mix", "probability")
        self.tau = getattr(args, "softmax_temperature", None) or math.sqrt(args.decoder_embed_dim)
        self.v = nn.Parameter(torch.zeros(args.decoder_layers))
        self.u = nn.Parameter(torch.zeros(math.ceil(args.decoder_layers / self.size)))

    def psi(self):
        return torch.softmax(self.u / self.tau, dim=0)

    def group_logits(self, prev_output_tokens, encoder_out, incremental_state=None):
        _, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        layers = [h.transpose(0, 1) for h in extra["inner_states"][1:]]
        if self.kind == "dense":
            layers = [torch.sigmoid(v) * h for v, h in zip(self.v, layers, strict=True)]
            groups = [sum(group) / len(group) for group in chunks(layers, self.size)]
        else:
            groups = [group[-1] for group in chunks(layers, self.size)]
        return [self.output_projection(g) for g in groups]

    def prediction(self, logits):
        if self.mix == "logit":
            return sum(psi * z for psi, z in zip(self.psi(), logits, strict=True)).log_softmax(-1)
        return sum(psi * z.softmax(-1) for psi, z in zip(self.psi(), logits, strict=True)).log()

    def forward(self, prev_output_tokens, encoder_out=None, incremental_state=None, **_):
        return self.prediction(self.group_logits(prev_output_tokens, encoder_out, incremental_state)), None


@register_model("naive_gtrans")
class NaiveGTrans(TransformerModel):
    @classmethod
    def add_args(cls, parser):
        TransformerModel.add_args(parser)
        parser.add_argument("--encoder-group-layers", type=int, default=2)
        parser.add_argument("--decoder-group-layers", type=int, default=2)

    @classmethod
    def build_encoder(cls, args, dictionary, embed_tokens):
        return NaiveEncoder(args, dictionary, embed_tokens)

    @classmethod
    def build_decoder(cls, args, dictionary, embed_tokens):
        return NaiveDecoder(args, dictionary, embed_tokens)


register_model_architecture("naive_gtrans", "naive_gtrans")(base_architecture)


def cross_entropy(log_probs, target, smoothing, pad=1):
    return label_smoothed_nll_loss(log_probs.flatten(0, -2), target.flatten(), smoothing, ignore_index=pad)


def weighted_loss(logits, psi, target, smoothing):
    """The smoothed loss and the NLL, each as the psi-weighted sum over the groups."""
    each = [cross_entropy(z.log_softmax(-1), target, smoothing) for z in logits]
    return [sum(p * group[part] for p, group in zip(psi, each, strict=True)) for part in (0, 1)]


def group_logits(model, net_input):
    encoder_out = model.encoder(net_input["src_tokens"], net_input["src_lengths"])
    return model.decoder.group_logits(net_input["prev_output_tokens"], encoder_out)


@register_criterion("naive_weighted", dataclass=LabelSmoothedCrossEntropyCriterionConfig)
class NaiveWeightedCriterion(LabelSmoothedCrossEntropyCriterion):
    def forward(self, model, sample, reduce=True):
        logits = group_logits(model, sample["net_input"])
        loss, nll = weighted_loss(logits, model.decoder.psi(), sample["target"], self.eps)
        tokens = sample["ntokens"]
        log = {"loss": loss.data, "nll_loss": nll.data, "ntokens": tokens, "sample_size": tokens}
        return loss, tokens, log | {"nsentences": len(sample["target"])}


def naive_name(name):
    """Where one of our post-LN parameters lives here."""
    return {
        "encoder.fusion.gates": "encoder.w",
        "encoder.layer_norm.weight": "encoder.fused_norm.weight",
        "encoder.layer_norm.bias": "encoder.fused_norm.bias",
        "decoder.fusion.gates": "decoder.v",
        "decoder.mixer.scores": "decoder.u",
    }.get(name, name)


def on_each_residual(stack, join):
    """Replaces `branch + shortcut` in a stock stack by `join(index, branch, shortcut)`, counted per stack."""
    per_layer = 3 if hasattr(stack, "output_projection") else 2
    for depth, layer in enumerate(stack.layers):

        def connect(branch, shortcut, first=depth * per_layer, calls=[0]):  # noqa: B006  (one for each layer)
            calls[0] += 1
            return join(first + (calls[0] - 1) % per_layer, branch, shortcut)

        layer.residual_connection = connect
