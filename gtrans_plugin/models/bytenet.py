"""ByteNet stacks a decoder on an encoder, column by column (Kalchbrenner et al. 2016, arXiv 1610.10099)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models import register_model
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from ..errors import InputError
from ..nn.bytenet import BidirectionalLSTMStack, Block, CausalLSTMStack, ConvStack, NGramEmbedding, dilations
from ..nn.dropout import Dropout
from ..nn.step_cache import StepCache
from ..options import COUNT, RATE, SWITCH, at_least, flag, one_of
from .attention_free import (
    AttentionFreeDecoder,
    AttentionFreeEncoder,
    AttentionFreeLanguageModel,
    AttentionFreeTranslator,
)
from .base import embedding_table, embedding_tables, output_projection
from .config import Config, TranslatorConfig, register_presets
from .vocabulary import language_model_vocabulary, translation_vocabularies

Lengths = TypeVar("Lengths", int, Tensor)


def _recurrent_is(*values: str) -> Callable[[Any], str | None]:
    return lambda config: f"--recurrent {config.recurrent}" if config.recurrent in values else None


def _no_ngrams(config: "BlockConfig") -> str | None:
    return "--embed-ngrams 1" if config.embed_ngrams == 1 else None


NO_CONVOLUTIONS = _recurrent_is("both")


@dataclass
class BlockConfig(Config):
    """These are the flags that the translator and the language model share."""

    recurrent = "none"  # only the translator has this as a flag

    decoder_layers: int = flag(30, COUNT, "number of decoder blocks", idle_with=_recurrent_is("decoder", "both"))
    inner_dim: int = flag(800, COUNT, "d, the channels inside a block; the stream and the embeddings have 2d")
    block: str = flag("relu", one_of("relu", "multiplicative"), "the kind of residual block", idle_with=NO_CONVOLUTIONS)
    kernel_size: int = flag(3, COUNT, "taps of each dilated convolution", idle_with=NO_CONVOLUTIONS)
    max_dilation: int = flag(
        16, COUNT, "dilations double from 1 up to this, then start again", idle_with=NO_CONVOLUTIONS
    )
    dropout: float = flag(0.0, RATE, "dropout on embeddings and on each block's output", training_only=True)
    head_dropout: float = flag(0.0, RATE, "dropout before the output layer", training_only=True)
    embed_ngrams: int = flag(1, COUNT, "add embeddings of the n-grams that end at a token, up to this long")
    ngram_rows: int = flag(2**14, COUNT, "rows of the table that each side hashes n-grams into", idle_with=_no_ngrams)
    ngram_dropout: float = flag(
        0.0, RATE, "the chance that training leaves an n-gram out", training_only=True, idle_with=_no_ngrams
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_dilation.bit_count() != 1:
            raise InputError(f"--max-dilation must be a power of 2, not {self.max_dilation}")

    def ngrams(self) -> NGramEmbedding | None:
        if self.embed_ngrams == 1:
            return None
        return NGramEmbedding(self.embed_ngrams, self.ngram_rows, 2 * self.inner_dim, self.ngram_dropout)

    def conv_stack(self, layers: int, causal: bool) -> ConvStack:
        return ConvStack(
            [
                Block(self.block, self.inner_dim, self.kernel_size, dilation, causal, self.dropout)
                for dilation in dilations(layers, self.max_dilation)
            ]
        )


@dataclass
class ByteNetConfig(TranslatorConfig, BlockConfig):
    encoder_layers: int = flag(30, COUNT, "number of encoder blocks", idle_with=NO_CONVOLUTIONS)
    unfold_a: float = flag(1.2, at_least(1), "a source of n tokens is encoded in a * n + b columns")
    unfold_b: float = flag(0.0, at_least(0), "the b of the a * n + b columns that --unfold-a describes")
    recurrent: str = flag("none", one_of("none", "decoder", "both"), "LSTMs in place of the convolutions")
    recurrent_layers: int = flag(2, COUNT, "layers of each LSTM stack", idle_with=_recurrent_is("none"))
    column_step: float = flag(1.0, at_least(1), "decoder step i reads column i times this; for shorter targets")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel_size % 2 == 0 and self.recurrent != "both":
            raise InputError(f"--kernel-size must be odd for the encoder to be centred, not {self.kernel_size}")


@dataclass
class ByteNetLMConfig(BlockConfig):
    share_decoder_input_output_embed: bool = flag(False, SWITCH, "tie the input and output tables")
    max_target_positions: int = flag(None, COUNT, None, defines_weights=False)


class ByteNetEncoder(AttentionFreeEncoder):
    """Stretches a source of n tokens to `a * n + b` columns, and encodes those."""

    def __init__(self, config: ByteNetConfig, dictionary: Dictionary, embed_tokens: nn.Embedding) -> None:
        super().__init__(dictionary, config.max_source_positions)
        # Whole numbers: in floating point, 1.1 * 10 would round up to 12.
        a, b = (Fraction(value).limit_denominator(10_000) for value in (config.unfold_a, config.unfold_b))
        self.unit = math.lcm(a.denominator, b.denominator)
        self.slope, self.offset = int(a * self.unit), int(b * self.unit)
        self.step = Fraction(config.column_step).limit_denominator(10_000)
        self.embed_tokens = embed_tokens
        self.ngrams = config.ngrams()
        self.dropout = Dropout(config.dropout)
        self.stack = (
            BidirectionalLSTMStack(config.inner_dim, config.recurrent_layers, config.dropout)
            if config.recurrent == "both"
            else config.conv_stack(config.encoder_layers, causal=False)
        )

    def columns(self, lengths: Lengths) -> Lengths:
        """Gives `a * length + b`, rounded up."""
        return (lengths * self.slope + self.offset + self.unit - 1) // self.unit

    def encode(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Gives each sentence its own number of columns, and zeros beyond them, so the batch changes nothing."""
        tokens = F.pad(tokens, (0, self.columns(tokens.size(1)) - tokens.size(1)), value=self.pad)
        position = torch.arange(tokens.size(1), device=tokens.device).view(1, -1, 1)
        lengths = lengths.view(-1, 1, 1)
        live = position < self.columns(lengths)
        x = _embed(self, tokens) * (position < lengths)  # a tied table's pad is not zero
        columns = self.stack(self.dropout(x), live) * live
        if self.step == 1:
            return columns
        steps = torch.arange(math.ceil(columns.size(1) / self.step), device=columns.device)
        return columns.index_select(1, steps * self.step.numerator // self.step.denominator)


class ByteNetDecoder(AttentionFreeDecoder):
    """Adds each token's embedding to the encoder's column under it, and runs a causal stack over the sums."""

    def __init__(
        self,
        config: ByteNetConfig | ByteNetLMConfig,
        dictionary: Dictionary,
        embed_tokens: nn.Embedding,
        stack: nn.Module,
        tied: bool,
    ) -> None:
        super().__init__(dictionary, output_projection(embed_tokens, tied), config.max_target_positions)
        self.embed_tokens = embed_tokens
        self.ngrams = config.ngrams()
        self.dropout = Dropout(config.dropout)
        self.stack = stack
        width = embed_tokens.embedding_dim
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(True), Dropout(config.head_dropout))

    def features(self, tokens: Tensor, source: list[Tensor], past: StepCache | None) -> Tensor:
        x = self.dropout(_embed(self, tokens, past))
        for columns in source:  # a language model has none
            start, length = (0, tokens.size(1)) if past is None else (past.steps, 1)
            under = columns[:, start : start + length]
            x = x + F.pad(under, (0, 0, 0, length - under.size(1)))
        return self.head(self.stack(x, past=past))


def _embed(side: ByteNetEncoder | ByteNetDecoder, tokens: Tensor, past: StepCache | None = None) -> Tensor:
    x = side.embed_tokens(tokens)
    return (x if side.ngrams is None else x + side.ngrams(tokens, past)) * x.size(2) ** 0.5


@register_model("bytenet")
class ByteNetModel(AttentionFreeTranslator):
    config_class = ByteNetConfig

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "ByteNetModel":
        config = ByteNetConfig.from_args(args)
        source, target = translation_vocabularies(args, task)
        width = 2 * config.inner_dim
        source_table, target_table = embedding_tables(source, target, (width, width), config.share_all_embeddings)
        stack = (
            config.conv_stack(config.decoder_layers, causal=True)
            if config.recurrent == "none"
            else CausalLSTMStack(config.inner_dim, config.recurrent_layers, config.dropout)
        )
        decoder = ByteNetDecoder(config, target, target_table, stack, config.ties_output)
        return cls(config, ByteNetEncoder(config, source, source_table), decoder)


@register_model("bytenet_lm")
class ByteNetLanguageModel(AttentionFreeLanguageModel):
    config_class = ByteNetLMConfig

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "ByteNetLanguageModel":
        config = ByteNetLMConfig.from_args(args)
        dictionary = language_model_vocabulary(args, task)
        table = embedding_table(len(dictionary), 2 * config.inner_dim, dictionary.pad())
        stack = config.conv_stack(config.decoder_layers, causal=True)
        return cls(config, ByteNetDecoder(config, dictionary, table, stack, config.share_decoder_input_output_embed))


TINY = {"encoder_layers": 8, "decoder_layers": 8, "inner_dim": 96, "max_dilation": 8, "dropout": 0.1}
LM = {"inner_dim": 512, "block": "multiplicative", "head_dropout": 0.1}
LM_TINY = {"decoder_layers": 8, "inner_dim": 64, "max_dilation": 8, "block": "multiplicative"}
register_presets("bytenet", ByteNetConfig, {"bytenet_tiny": TINY, "bytenet": {}})
register_presets("bytenet_lm", ByteNetLMConfig, {"bytenet_lm_tiny": LM_TINY, "bytenet_lm": LM})
