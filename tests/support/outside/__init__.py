"""Another author's `--user-dir`, which changes Admin in each of the ways that torch and fairseq allow."""

import torch
from fairseq.models import register_model
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from torch import nn

from gtrans_plugin import AdminModel
from gtrans_plugin.models.config import register_presets
from gtrans_plugin.models.transformer_config import TINY, TransformerConfig
from gtrans_plugin.nn.residual import AdminResidual

BANNED = 7


class Heavier(AdminResidual):
    def forward(self, x, branch):
        return super().forward(1.5 * x, branch)


def heavier_rule(model):
    for layer in model.decoder.layers:
        layer.final_layer_norm.__class__ = Heavier


def hook(model):
    model.encoder.layers[0].fc2.register_forward_hook(lambda _module, _inputs, output: 2 * output)


def watching_hook(model):
    model.encoder.layers[0].fc2.register_forward_hook(lambda *_: None)


def bias(model):
    words = model.decoder.output_projection.out_features
    model.decoder.output_projection.bias = nn.Parameter(torch.linspace(-1, 1, words))


def other_scale(model):
    model.decoder.layers[0].self_attn_layer_norm.eps = 0.5


def other_activation(model):
    model.decoder.layers[0].activation = torch.tanh


def register(change):
    @register_model(f"outside_{change.__name__}")
    class Changed(AdminModel):
        def __init__(self, *parts):
            super().__init__(*parts)
            change(self)

    register_presets(f"outside_{change.__name__}", TransformerConfig, {f"{change.__name__}_tiny": TINY})


for _change in (heavier_rule, hook, watching_hook, bias, other_scale, other_activation):
    register(_change)


@register_model("outside_ban")
class Ban(AdminModel):
    def get_normalized_probs(self, net_output, log_probs, sample=None):
        logits = net_output[0].float().index_fill(-1, torch.tensor([BANNED]), -100)
        return logits.log_softmax(-1) if log_probs else logits.softmax(-1)


register_presets("outside_ban", TransformerConfig, {"ban_tiny": TINY})


@register_task("outside_translation", dataclass=TranslationConfig)
class OutsideTask(TranslationTask):
    """It says each source's first word twice."""

    def build_dataset_for_inference(self, src_tokens, src_lengths, constraints=None):
        doubled = [torch.cat([tokens[:1], tokens]) for tokens in src_tokens]
        return super().build_dataset_for_inference(doubled, [len(tokens) for tokens in doubled], constraints)


@register_task("right_to_left", dataclass=TranslationConfig)
class RightToLeft(TranslationTask):
    def inference_step(self, *args, **kwargs):
        results = super().inference_step(*args, **kwargs)
        return [[one | {"tokens": one["tokens"].flip(0).roll(-1)} for one in found] for found in results]
