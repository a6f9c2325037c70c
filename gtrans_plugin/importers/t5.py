"""T5, and its version 1.1 with gated feed-forward layers and an output table of its own, which MADLAD-400 is."""

import math
import re
from pathlib import Path
from typing import Any, ClassVar

from ..errors import InputError
from ..models.imported import ImportedConfig
from ..nn.residual import RMS_EPSILON
from .family import Flags
from .options import ImportOptions
from .published import Published
from .subwords import as_tokenizer, normalisation_of, scored_pieces
from .translators import ACTIVATIONS, Languages, Leaving, TranslatorFamily, both_sides, by_usual_code

TASK = re.compile(r"translation_([\w-]+?)_to_([\w-]+)")
PROMPT = re.compile(r"translate (.+) to (.+): ")
TAG = re.compile(r"<2([a-z]{2,3}(?:[_-][\w-]+)?)>")  # MADLAD-400's, for the target
USUAL_LENGTH = 512  # it has no limit, but was trained on no longer texts
NAMES = {
    r"layers\.(\d+)\.self_attn\.": r"block.\1.layer.0.SelfAttention.",
    r"layers\.(\d+)\.self_attn_layer_norm": r"block.\1.layer.0.layer_norm",
    r"layers\.(\d+)\.encoder_attn\.": r"block.\1.layer.1.EncDecAttention.",
    r"layers\.(\d+)\.encoder_attn_layer_norm": r"block.\1.layer.1.layer_norm",
    r"layers\.(\d+)\.final_layer_norm": r"block.\1.layer.{last}.layer_norm",
    r"layers\.(\d+)\.fc1": r"block.\1.layer.{last}.DenseReluDense.wi{half}",
    r"layers\.(\d+)\.fc2": r"block.\1.layer.{last}.DenseReluDense.wo",
    r"\.(q|k|v|o)(ut)?_proj": r".\1",
    r"coder\.layer_norm": "coder.final_layer_norm",
    r"distance_bias": "block.0.layer.0.SelfAttention.relative_attention_bias",
}


class T5(TranslatorFamily):
    architecture, model_class, subword_file = "imported_t5", "T5ForConditionalGeneration", "spiece.model"
    input_tables = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    tags_are_pieces = True
    settings: ClassVar[dict[str, str]] = {
        "encoder_embed_dim": "d_model",
        "encoder_ffn_embed_dim": "d_ff",
        "encoder_layers": "num_layers",
        "decoder_layers": "num_decoder_layers",
        "head_dim": "d_kv",
        "distance_buckets": "relative_attention_num_buckets",
        "distance_reach": "relative_attention_max_distance",
        **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], "num_heads"),
        **dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], "dropout_rate"),
    }

    def flags(self, published: Published) -> Flags:
        config = published.config
        published.require(dense_act_fn=tuple(ACTIVATIONS), layer_norm_epsilon=(RMS_EPSILON,))
        length = getattr(config, "n_positions", None) or USUAL_LENGTH
        return super().flags(published) | {
            "activation_fn": ACTIVATIONS[config.dense_act_fn],
            "gated_ffn": config.is_gated_act,
            "scale_output": getattr(config, "scale_decoder_outputs", config.tie_word_embeddings),
            **dict.fromkeys(["max_source_positions", "max_target_positions"], length),
        }

    def config(self, leaving: Leaving) -> dict[str, Any]:
        config, subwords = leaving.config, as_tokenizer(leaving.source).processor
        activation = "gelu" if config.activation_fn == "gelu_tanh" else config.activation_fn
        prompts = {pair: subwords.decode_pieces(config.prefixes.symbols(pair)[0]) for pair in leaving.directions[:20]}
        tasks = {
            f"translation_{source}_to_{target}": {"prefix": f"{text} ".lstrip()}
            for (source, target), text in prompts.items()
        }
        return super().config(leaving) | {
            "feed_forward_proj": f"gated-{activation}" if config.gated_ffn else activation,
            "tie_word_embeddings": config.scale_output,
            "n_positions": config.max_source_positions,
            **({"task_specific_params": tasks} if len(tasks) == len(leaving.directions) else {}),
        }

    def names(self, ours: str, config: ImportedConfig) -> list[str]:
        for pattern, replacement in NAMES.items():
            ours = re.sub(pattern, replacement, ours)
        halves = ("_0", "_1") if config.gated_ffn and "{half}" in ours else ("",)
        return [ours.format(last=1 if ours.startswith("encoder") else 2, half=half) for half in halves]

    def scale(self, ours: str, config: ImportedConfig) -> float:
        """T5's attention does not divide its scores by the root of a head's width, as ours does."""
        return math.sqrt(config.head_dim) if ".q_proj." in ours else 1.0

    def languages(self, published: Published, options: ImportOptions) -> Languages:
        """A user's prompt comes first, then tags in the vocabulary, and then the prompts that the config lists."""

        def symbols(text: str) -> str:
            return " ".join(published.tokenizer.tokenize(text))

        if options.prompt is not None:
            if not (options.source_lang and options.target_lang):
                raise InputError("--prompt needs --source-lang and --target-lang")
            return Languages([options.source_lang], [options.target_lang], symbols(options.prompt), {})
        prompts = {pair: task.get("prefix", "") for pair, task in _tasks(published).items()}
        vocabulary = published.tokenizer.get_vocab()  # its order differs from call to call
        if found := [tag for word in sorted(vocabulary, key=vocabulary.get) if (tag := TAG.fullmatch(word))]:
            tags = by_usual_code([tag[1] for tag in found], [tag[0] for tag in found])
            sides = [sorted(set(side)) for side in zip(*prompts, strict=True)] or [list(tags)] * 2
            return Languages(
                *both_sides(published, options, *sides), symbols(found[0][0]).replace(found[0][0], "{target}"), tags
            )
        if not prompts:
            raise InputError(
                f"{published.name} does not say what it translates: give --source-lang, --target-lang and the "
                "--prompt that it was trained with, or --prompt '' for none"
            )
        sources, targets = both_sides(published, options, *(sorted(set(side)) for side in zip(*prompts, strict=True)))
        names = {
            code: symbols(name)
            for pair, prompt in prompts.items()
            if (usual := PROMPT.fullmatch(prompt))
            for code, name in zip(pair, usual.groups(), strict=True)
        }
        if names.keys() >= {*sources, *targets}:
            template = f"{symbols('translate')} {{source}} {symbols('to')} {{target}} {symbols('to:').split()[-1]}"
            return Languages(sources, targets, template, names)
        if len(own := {prompts.get((source, target)) for source in sources for target in targets}) > 1 or None in own:
            raise InputError(f"{published.name} has a prompt for each direction: give --source-lang and --target-lang")
        return Languages(sources, targets, symbols(str(own.pop())), {})

    def generation(self, published: Published) -> dict[str, Any]:
        return super().generation(published) | next(iter(_tasks(published).values()), {})

    def tokenizer(self, leaving: Leaving, scratch: Path) -> Any:
        """A new language's tag is a piece like the others. As an added token, it would lose the space before it."""
        tags = filter(TAG.fullmatch, leaving.dictionary.symbols)
        pieces = [*scored_pieces(leaving.source), *((tag, 0.0) for tag in tags)]
        sentinels = [word for word in leaving.dictionary.symbols if word.startswith("<extra_id_")]
        return leaving.transformers.T5Tokenizer(
            vocab=list((dict(pieces) | dict.fromkeys(sentinels, 0.0)).items()),
            pad_token="<pad>" if "<pad>" in dict(pieces) else "<s>",
            extra_ids=len(sentinels),
            **normalisation_of(leaving.source),
        )


def _tasks(published: Published) -> dict[tuple[str, str], dict[str, Any]]:
    listed = published.settings.get("task_specific_params") or {}
    return {(found[1], found[2]): task for name, task in listed.items() if (found := TASK.fullmatch(name))}
