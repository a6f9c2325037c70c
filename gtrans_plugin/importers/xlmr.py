"""Hugging Face's XLM-R as fairseq's RoBERTa."""

import re
import shutil
from pathlib import Path

import torch

from ..text.subwords import MODEL_FILE, load_subwords, pieces
from .family import Family, Flags, Weights
from .published import Published

STACK = "encoder.sentence_encoder."
NAMES = {
    r"^roberta\.embeddings\.word_embeddings": f"{STACK}embed_tokens",
    r"^roberta\.embeddings\.position_embeddings": f"{STACK}embed_positions",
    r"^roberta\.embeddings\.LayerNorm": f"{STACK}layernorm_embedding",
    r"^roberta\.encoder\.layer\.": f"{STACK}layers.",
    r"attention\.self\.(q|k|v)[a-z]+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "self_attn_layer_norm",
    r"intermediate\.dense": "fc1",
    r"output\.dense": "fc2",
    r"output\.LayerNorm": "final_layer_norm",
    r"^lm_head\.(decoder\.)?": "encoder.lm_head.",
}


class Xlmr(Family):
    model_class = "XLMRobertaForMaskedLM"

    def __init__(self, published: Published) -> None:
        super().__init__(published)
        self.subwords = published.transformers.utils.cached_file(self.name, MODEL_FILE)

    def write_tokenizer(self, folder: Path) -> tuple[list[str], Flags]:
        shutil.copyfile(self.subwords, folder / MODEL_FILE)
        symbols = pieces(load_subwords(folder))[3:]  # its own special tokens are three, in another order
        return symbols, {"_name": "sentencepiece", "sentencepiece_model": MODEL_FILE}

    def convert(self, words: int) -> tuple[Flags, Weights]:
        model, config = self.model, self.model.config
        self.require(hidden_act=("gelu", "relu"), layer_norm_eps=(1e-5,), vocab_size=(words,), is_decoder=(False,))
        self.require(position_embedding_type=("absolute",), tie_word_embeddings=(True,))
        flags = {
            "task": "masked_lm",
            "arch": "roberta_large" if config.hidden_size == 1024 else "roberta_base",
            "encoder_layers": config.num_hidden_layers,
            "encoder_embed_dim": config.hidden_size,
            "encoder_ffn_embed_dim": config.intermediate_size,
            "encoder_attention_heads": config.num_attention_heads,
            "activation_fn": config.hidden_act,
            "max_positions": config.max_position_embeddings - 2,
            "tokens_per_sample": config.max_position_embeddings - 2,
        }
        weights = {f"{STACK}version": torch.tensor([3.0])}
        for key, value in model.state_dict().items():
            for pattern, replacement in NAMES.items():
                key = re.sub(pattern, replacement, key)
            weights[key] = value
        # Every token has the first type, so its embedding is a part of each position's.
        weights[f"{STACK}embed_positions.weight"] += weights.pop("roberta.embeddings.token_type_embeddings.weight")[0]
        return flags, weights
