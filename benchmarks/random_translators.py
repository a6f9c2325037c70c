"""Translators with random weights, in the files that each family is published in. They never import our package."""

import io
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers

Lines = tuple[str, ...]
Settings = dict[str, Any]


def bart_sizes(layers: int, width: int, ffn_width: int, heads: int) -> Settings:
    sizes = {"layers": layers, "ffn_dim": ffn_width, "attention_heads": heads}
    return {"d_model": width} | {
        f"{side}_{name}": one for side in ("encoder", "decoder") for name, one in sizes.items()
    }


@cache
def subwords(lines: Lines, pieces: int, **options: Any) -> bytes:
    model = io.BytesIO()
    options = {"vocab_size": pieces, "hard_vocab_limit": False, "character_coverage": 1.0, "minloglevel": 2, **options}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    return model.getvalue()


def _pieces(model: bytes) -> list[str]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [processor.id_to_piece(index) for index in range(3, len(processor))]


def _from_file(kind: str, folder: Path, name: str, model: bytes, **options: Any) -> Any:
    """Lets transformers make its tokeniser from a SentencePiece file."""
    (folder / name).write_bytes(model)
    return getattr(transformers, kind).from_pretrained(folder, **options)


def _t5(folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings) -> tuple[Any, Any]:
    prompts = {code: f"translate English to {name}: " for code, name in (("de", "German"), ("fr", "French"))}
    model = subwords((*english, *others, *prompts.values()), pieces, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = _from_file("T5Tokenizer", folder, "spiece.model", model)
    tasks = {f"translation_en_to_{code}": {"prefix": prompt, "num_beams": 4} for code, prompt in prompts.items()}
    settings = {"vocab_size": len(tokenizer) + 5, "decoder_start_token_id": 0, "task_specific_params": tasks}
    return tokenizer, transformers.T5Config(**settings | sizes)


def _madlad(folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings) -> tuple[Any, Any]:
    """Its decoder starts from `<unk>`, it pads with `<s>`, and no row is spare."""
    model = subwords((*english, *others), pieces, user_defined_symbols="\n,<2de>,<2en>,<2fr>,<2translate>")
    tokenizer = _from_file("T5Tokenizer", folder, "spiece.model", model, extra_ids=0, pad_token="<s>")
    settings = {"vocab_size": len(tokenizer), "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    return tokenizer, transformers.T5Config(
        decoder_start_token_id=0, pad_token_id=1, eos_token_id=2, **settings | sizes
    )


def _marian(
    folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings, tags: Sequence[str] = ()
) -> tuple[Any, Any]:
    sides = {"source.spm": subwords(english, pieces), "target.spm": subwords(others, pieces)}
    words = ["</s>", "<unk>", *tags, *sorted({piece for model in sides.values() for piece in _pieces(model)})]
    words += [*(f"filler{number}" for number in range(sizes.get("vocab_size", 0) - len(words) - 1)), "<pad>"]
    for name, content in (
        sides | {"vocab.json": json.dumps({word: at for at, word in enumerate(words)}).encode()}
    ).items():
        (folder / name).write_bytes(content)
    files = (str(folder / name) for name in (*sides, "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang="en", target_lang="de+fr" if tags else "de")
    settings = dict.fromkeys(["pad_token_id", "decoder_start_token_id"], len(words) - 1) | {"vocab_size": len(words)}
    fixed = {"activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512}
    return tokenizer, transformers.MarianConfig(**settings | fixed | sizes)


def _marian_with_tags(*arguments: Any) -> tuple[Any, Any]:
    return _marian(*arguments, tags=(">>deu<<", ">>fra<<"))  # type: ignore[misc]


def _m2m_100(folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings) -> tuple[Any, Any]:
    (folder / "sentencepiece.bpe.model").write_bytes(model := subwords((*english, *others), pieces, model_type="bpe"))
    words = ["<s>", "<pad>", "</s>", "<unk>", *sorted(_pieces(model))]
    (folder / "vocab.json").write_text(json.dumps({word: at for at, word in enumerate(words)}))
    tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "sentencepiece.bpe.model"))
    return tokenizer, transformers.M2M100Config(**{"vocab_size": len(words) + 108} | sizes)


def _nllb(folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings) -> tuple[Any, Any]:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto
    from transformers.tokenization_utils_base import generate_merges

    (folder / "sentencepiece.bpe.model").write_bytes(model := subwords((*english, *others), pieces, model_type="bpe"))
    words = {word: at for at, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *_pieces(model)])}
    characters = ModelProto.FromString(model).normalizer_spec.precompiled_charsmap
    tokenizer = transformers.NllbTokenizer(words, generate_merges(words), _spm_precompiled_charsmap=characters)
    return tokenizer, transformers.M2M100Config(**{"vocab_size": len(tokenizer) + 2} | sizes)


def _mbart(folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings) -> tuple[Any, Any]:
    tokenizer = _from_file("MBart50Tokenizer", folder, "sentencepiece.bpe.model", subwords((*english, *others), pieces))
    fixed = {"activation_function": "relu", "scale_embedding": True, "decoder_start_token_id": 2}
    return tokenizer, transformers.MBartConfig(**{"vocab_size": len(tokenizer)} | fixed | sizes)


# Each family's maker, and how it is asked for German: a prompt, or the tags of the source and the target.
FAMILIES: dict[str, tuple[Any, str | tuple[str, str]]] = {
    "t5": (_t5, "translate English to German: "),
    "madlad": (_madlad, "<2de> "),
    "marian": (_marian, ""),
    "marian-tags": (_marian_with_tags, ">>deu<< "),
    "m2m-100": (_m2m_100, ("en", "__de__")),
    "nllb": (_nllb, ("eng_Latn", "deu_Latn")),
    "mbart-50": (_mbart, ("en_XX", "de_DE")),
}


@torch.no_grad()
def make(
    family: str, folder: Path, english: Lines, others: Lines, pieces: int, sizes: Settings, noise: float = 0
) -> None:
    """Learns subwords from the lines, and saves a model. `noise` moves its weights off their zeros and ones."""
    folder.mkdir(parents=True)
    torch.manual_seed(1)
    tokenizer, config = FAMILIES[family][0](folder, english, others, pieces, sizes)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if not getattr(config, "scale_decoder_outputs", True):
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * config.d_model**-0.5)
    for name, weight in model.named_parameters():
        if weight.requires_grad and (noise or weight.dim() == 1):
            weight.add_(torch.randn_like(weight), alpha=(noise or 0.1) / (5 if "shared" in name else 1))
    if family.startswith("marian"):
        model.final_logits_bias.normal_(std=0.2)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


class Original:
    """A saved model in transformers, asked for English to German as its family's users would."""

    def __init__(self, family: str, location: Path | str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(location)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(location).eval()
        asking = FAMILIES[family][1]
        self.prompt, self.start = asking if isinstance(asking, str) else "", [self.model.config.decoder_start_token_id]
        if not isinstance(asking, str):
            self.tokenizer.src_lang = asking[0]
            self.start.append(self.tokenizer.convert_tokens_to_ids(asking[1]))

    def tokens(self, lines: Sequence[str], is_target: bool = False) -> list[list[str]]:
        """Gives each line's tokens with its end, and without a tag."""
        is_marian_target = is_target and isinstance(self.tokenizer, transformers.MarianTokenizer)
        rows = self.tokenizer(**{"text_target" if is_marian_target else "text": list(lines)}).input_ids
        return [self.tokenizer.convert_ids_to_tokens(row[len(self.start) - 1 :]) for row in rows]

    @torch.no_grad()
    def log_probs(self, source: str, target: str) -> torch.Tensor:
        """Gives the prediction [length, vocabulary] for each of the target's tokens."""
        prefix = self.start + self.tokenizer.convert_tokens_to_ids(self.tokens([target], is_target=True)[0][:-1])
        inputs = self.tokenizer(self.prompt + source, return_tensors="pt")
        return (
            self.model(**inputs, decoder_input_ids=torch.tensor([prefix]))
            .logits[0, len(self.start) - 1 :]
            .log_softmax(1)
        )

    def generate(self, lines: Sequence[str], beam: int, limit: int, **options: Any) -> torch.Tensor:
        """Gives the ids that follow the start, at most `limit` of them before the end."""
        inputs = self.tokenizer([self.prompt + line for line in lines], padding=True, return_tensors="pt")
        settings = {"num_beams": beam, "max_length": len(self.start) + limit + 1, "min_length": len(self.start) + 1}
        settings |= {"early_stopping": True} if beam > 1 else {}
        settings |= {"forced_bos_token_id": self.start[1]} if self.start[1:] else {}
        ids = self.model.generate(**inputs, **settings, **options, forced_eos_token_id=self.tokenizer.eos_token_id)
        return ids[:, len(self.start) :]

    def translate(self, lines: Sequence[str], beam: int, limit: int, batch_size: int) -> list[str]:
        """Translates in batches of like length."""
        lengths = list(map(len, self.tokenizer(list(lines)).input_ids))
        order = sorted(range(len(lines)), key=lengths.__getitem__)
        found: dict[int, str] = {}
        for start in range(0, len(order), batch_size):
            places = order[start : start + batch_size]
            ids = self.generate([lines[place] for place in places], beam, limit)
            texts = self.tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            found |= zip(places, texts, strict=True)
        return [found[place] for place in range(len(lines))]
