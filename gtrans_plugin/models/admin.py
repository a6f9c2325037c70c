"""Admin lets post-LN Transformers train at any depth (Liu et al. 2020, arXiv 2004.08249 and 2008.07772)."""

from fairseq.models import register_model

from .config import register_presets
from .transformer import TransformerCore
from .transformer_config import BASE, IWSLT, TINY, TransformerConfig


@register_model("admin")
class AdminModel(TransformerCore):
    """This is the Transformer without fusion. `--residual post` and `--residual pre` make it the usual baselines."""


ADMIN = {"residual": "admin"}
PRESETS = {
    "admin_tiny": TINY | ADMIN,
    "admin_iwslt_de_en": IWSLT | ADMIN,
    "admin_base": BASE | ADMIN,
    "admin_deep": BASE | ADMIN | {"encoder_layers": 60, "decoder_layers": 12, "admin_init": "analytic"},
}
register_presets("admin", TransformerConfig, PRESETS)
