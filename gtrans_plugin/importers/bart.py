"""Hugging Face's BART as fairseq's."""

from pathlib import Path

import torch

from ..errors import InputError
from ..text.tokenizers import BYTE_BPE_FILES
from .family import SPECIAL_TOKENS, Family, Flags, Weights


class Bart(Family):
    model_class = "BartForConditionalGeneration"

    def write_tokenizer(self, folder: Path) -> tuple[list[str], Flags]:
        self.tokenizer.backend_tokenizer.model.save(str(folder))
        symbols = [str(index) for index in range(len(SPECIAL_TOKENS), self.tokenizer.mask_token_id)]
        vocabulary, merges = BYTE_BPE_FILES
        files = {"bpe_vocab": vocabulary, "bpe_merges": merges}
        return symbols, {"_name": "hf_byte_bpe", **files, "bpe_add_prefix_space": False}

    def convert(self, words: int) -> tuple[Flags, Weights]:
        model, config = self.model, self.model.config
        self.require(activation_function=("gelu", "relu"), tie_word_embeddings=(True,))
        if model.final_logits_bias.any():
            raise InputError(f"{self.name} has a final_logits_bias, which fairseq's network has not")
        flags = {
            "task": "denoising",
            "arch": "bart_large" if config.d_model == 1024 else "bart_base",
            "encoder_embed_dim": config.d_model,
            "activation_fn": config.activation_function,
            "no_scale_embedding": not config.scale_embedding,
            "max_source_positions": config.max_position_embeddings,
            "max_target_positions": config.max_position_embeddings,
        }
        weights = model.model.state_dict()
        table = weights.pop("shared.weight")
        # A fine-tuned model may have lost the mask's row, and then gets the pad's.
        table = torch.cat([table, table[1:2]])[:words]
        weights["decoder.output_projection.weight"] = table
        for side in ("encoder", "decoder"):
            flags[f"{side}_layers"] = getattr(config, f"{side}_layers")
            flags[f"{side}_ffn_embed_dim"] = getattr(config, f"{side}_ffn_dim")
            flags[f"{side}_attention_heads"] = getattr(config, f"{side}_attention_heads")
            weights |= {f"{side}.embed_tokens.weight": table, f"{side}.version": torch.tensor([3.0])}
        return flags, weights
