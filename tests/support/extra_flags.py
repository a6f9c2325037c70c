"""A model that adds flags to Admin's by declaring them, and touches nothing else. Importing this registers it."""

from dataclasses import dataclass

from fairseq.models import register_model

from gtrans_plugin.models.admin import AdminModel
from gtrans_plugin.models.config import register_presets
from gtrans_plugin.models.transformer_config import TINY, TransformerConfig
from gtrans_plugin.options import COUNT, PATH, RATE, SWITCH, flag


@dataclass
class ExtraConfig(TransformerConfig):
    undeclared: bool = flag(False, SWITCH, "a flag that declares no facts")
    noise: float = flag(0.0, RATE, "a flag of the training", training_only=True)
    hints: str = flag(None, PATH, "a path", training_only=True)
    detail: int = flag(1, COUNT, "a flag that needs another", idle_with=lambda own: None if own.noise else "--noise 0")


@register_model("extra")
class ExtraModel(AdminModel):
    config_class = ExtraConfig


register_presets("extra", ExtraConfig, {"extra_tiny": TINY})
