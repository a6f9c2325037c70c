"""The GRU encoder-decoder joins two GRUs by one summary vector (Cho et al. 2014, arXiv 1406.1078)."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models import register_model
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from ..nn.dropout import Dropout
from ..nn.gru import DecoderGRU, EncoderGRU, TorchDecoderGRU, TorchEncoderGRU, maxout
from ..nn.step_cache import StepCache
from ..options import COUNT, RATE, flag, one_of
from .attention_free import AttentionFreeDecoder, AttentionFreeEncoder, AttentionFreeTranslator
from .base import embedding_tables, output_projection
from .config import TranslatorConfig, register_presets
from .vocabulary import translation_vocabularies

PAPER_STD = 0.01


@dataclass
class GRUConfig(TranslatorConfig):
    embed_dim: int = flag(100, COUNT, "width of the embeddings, and rank of the output layer")
    hidden_dim: int = flag(1000, COUNT, "units of each GRU and of the summary")
    maxout_dim: int = flag(500, COUNT, "maxout units, each over two inputs")
    gru_cell: str = flag("paper", one_of("paper", "torch"), "the paper's cells, or torch.nn.GRU, which differs")
    gru_init: str = flag("paper", one_of("paper", "scaled"), "weights with deviation 0.01, or 1 / sqrt(inputs)")
    dropout: float = flag(0.0, RATE, "dropout on embeddings, the summary and the decoder's states", training_only=True)


class GRUEncoder(AttentionFreeEncoder):
    def __init__(self, config: GRUConfig, dictionary: Dictionary, embed_tokens: nn.Embedding) -> None:
        super().__init__(dictionary, config.max_source_positions)
        self.embed_tokens = embed_tokens
        self.embed_scale = _embed_scale(config)
        self.dropout = Dropout(config.dropout)
        self.cell = (EncoderGRU if config.gru_cell == "paper" else TorchEncoderGRU)(config.embed_dim, config.hidden_dim)
        self.summarise = nn.Linear(config.hidden_dim, config.hidden_dim)

    def encode(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Gives the summary `c`, as one column [batch, 1, hidden]."""
        states = self.cell(self.dropout(self.embed_tokens(tokens) * self.embed_scale))
        last = states.gather(1, (lengths - 1).view(-1, 1, 1).expand(-1, 1, states.size(2)))
        return self.dropout(self.summarise(last).tanh())


class GRUDecoder(AttentionFreeDecoder):
    def __init__(self, config: GRUConfig, dictionary: Dictionary, embed_tokens: nn.Embedding) -> None:
        super().__init__(dictionary, output_projection(embed_tokens, config.ties_output), config.max_target_positions)
        embed, hidden, pairs = config.embed_dim, config.hidden_dim, 2 * config.maxout_dim
        self.embed_tokens = embed_tokens
        self.embed_scale = _embed_scale(config)
        self.dropout = Dropout(config.dropout)
        self.start = nn.Linear(hidden, hidden)
        self.cell = (DecoderGRU if config.gru_cell == "paper" else TorchDecoderGRU)(embed, hidden)
        self.from_state_and_word = nn.Linear(hidden + embed, pairs, bias=False)
        self.from_summary = nn.Linear(hidden, pairs)
        self.low_rank = nn.Linear(config.maxout_dim, embed, bias=False)

    def read(self, encoder_out: Tensor) -> list[Tensor]:
        """Computes once what depends on the summary: the first state, and its terms in the cell and the output."""
        return [self.start(encoder_out).tanh(), self.cell.read(encoder_out), self.from_summary(encoder_out)]

    def features(self, tokens: Tensor, source: list[Tensor], past: StepCache | None) -> Tensor:
        first_state, for_cell, for_output = source
        x = self.dropout(self.embed_tokens(tokens) * self.embed_scale)
        if past is None:  # the first embedding is zero
            x = F.pad(x[:, 1:], (0, 0, 1, 0))
        elif past.steps == 0:
            x = torch.zeros_like(x)
        states = self.dropout(self.cell(x, first_state, for_cell, past))
        return self.low_rank(maxout(self.from_state_and_word(torch.cat([states, x], dim=2)).add_(for_output)))


def _embed_scale(config: GRUConfig) -> float:
    return config.embed_dim**0.5 if config.gru_init == "scaled" else 1.0


@register_model("gru_encdec")
class GRUModel(AttentionFreeTranslator):
    config_class = GRUConfig

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "GRUModel":
        config = GRUConfig.from_args(args)
        source, target = translation_vocabularies(args, task)
        tables = embedding_tables(source, target, (config.embed_dim,) * 2, config.share_all_embeddings)
        model = cls(config, GRUEncoder(config, source, tables[0]), GRUDecoder(config, target, tables[1]))
        for name, parameter in model.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            elif "recurrent" in name or "weight_hh" in name:
                for square in parameter.detach().split(config.hidden_dim):
                    nn.init.orthogonal_(square)
            else:
                nn.init.normal_(parameter, std=PAPER_STD if config.gru_init == "paper" else parameter.size(1) ** -0.5)
        return model


TINY = {"embed_dim": 128, "hidden_dim": 384, "maxout_dim": 192, "gru_init": "scaled", "dropout": 0.1}
register_presets("gru_encdec", GRUConfig, {"gru_encdec_tiny": TINY, "gru_encdec": {}})
