"""The CSLM is the neural n-gram language model that Cho et al. (2014) use beside their encoder-decoder."""

from dataclasses import dataclass
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import register_model
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from ..errors import InputError
from ..nn.convolution import DilatedConv
from ..nn.dropout import Dropout
from ..nn.step_cache import StepCache
from ..options import COUNT, RATE, flag
from .attention_free import AttentionFreeDecoder, AttentionFreeLanguageModel
from .base import embedding_table, output_projection
from .config import Config, register_presets
from .vocabulary import language_model_vocabulary


@dataclass
class CSLMConfig(Config):
    ngram_order: int = flag(7, COUNT, "each token is predicted from one fewer before it")
    embed_dim: int = flag(512, COUNT, "width of each embedding")
    hidden_dim: int = flag(1536, COUNT, "units of the first ReLU layer")
    output_dim: int = flag(1024, COUNT, "units of the second ReLU layer")
    dropout: float = flag(0.0, RATE, "dropout on the embeddings and after each layer", training_only=True)
    max_target_positions: int = flag(None, COUNT, None, defines_weights=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ngram_order < 2:
            raise InputError(f"--ngram-order must be at least 2, not {self.ngram_order}")


class CSLMDecoder(AttentionFreeDecoder):
    """Runs two ReLU layers over the last n - 1 embeddings, which are zero before the start."""

    def __init__(self, config: CSLMConfig, dictionary: Dictionary) -> None:
        table = embedding_table(len(dictionary), config.embed_dim, dictionary.pad())
        projection = output_projection(table, tied=False, width=config.output_dim)
        super().__init__(dictionary, projection, config.max_target_positions)
        self.embed_tokens = table
        self.window = DilatedConv(config.embed_dim, config.hidden_dim, config.ngram_order - 1, 1, causal=True)
        self.second = nn.Linear(config.hidden_dim, config.output_dim)
        self.dropout = Dropout(config.dropout)

    def features(self, tokens: Tensor, source: list[Tensor], past: StepCache | None) -> Tensor:
        hidden = self.dropout(self.window(self.dropout(self.embed_tokens(tokens)), past).relu())
        return self.dropout(self.second(hidden).relu())


@register_model("cslm")
class CSLMModel(AttentionFreeLanguageModel):
    config_class = CSLMConfig

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "CSLMModel":
        config = CSLMConfig.from_args(args)
        return cls(config, CSLMDecoder(config, language_model_vocabulary(args, task)))


TINY = {"embed_dim": 64, "hidden_dim": 256, "output_dim": 128, "dropout": 0.1}
register_presets("cslm", CSLMConfig, {"cslm_tiny": TINY, "cslm": {}})
