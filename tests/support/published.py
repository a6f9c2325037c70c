"""Small random models, saved by transformers as the published BART and XLM-R are."""

import json

import pytest
import sentencepiece
import torch

from gtrans_plugin.text.lines import read_lines

SENTENCES = ["The dog sees a small cat.", "Der Bär läuft, doesn't it?"]


def import_transformers():
    """It takes seconds, so only a test that needs it imports it."""
    return pytest.importorskip("transformers", reason="needs the `pretrained` extra")


def save(model, tokenizer, folder):
    with torch.no_grad():  # zeros and ones would hide a weight in the wrong place
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def make_bart(text, folder):
    transformers = import_transformers()
    from tokenizers import ByteLevelBPETokenizer

    bpe = ByteLevelBPETokenizer()
    bpe.train([str(text / "train.en")], 400, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False)
    learned = json.loads(bpe.to_str())["model"]
    words = learned["vocab"] | {"<mask>": len(learned["vocab"])}
    tokenizer = transformers.BartTokenizer(vocab=words, merges=[tuple(pair) for pair in learned["merges"]])
    sizes = {"encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 24, "decoder_ffn_dim": 40}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
    config = transformers.BartConfig(vocab_size=len(words), d_model=16, max_position_embeddings=90, **sizes, **heads)
    save(transformers.BartForConditionalGeneration(config), tokenizer, folder)


def make_xlmr(text, folder):
    transformers = import_transformers()
    folder.mkdir(parents=True)
    with (folder / "sentencepiece.bpe.model").open("wb") as model:
        lines = [*read_lines(text / "train.de"), *read_lines(text / "train.en"), *SENTENCES]
        options = {"vocab_size": 150, "character_coverage": 1.0, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(folder / "sentencepiece.bpe.model"))
    scored = [(subwords.id_to_piece(index), subwords.get_score(index)) for index in range(3, len(subwords))]
    words = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + scored + [("<mask>", 0.0)]
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24}
    fixed = {"max_position_embeddings": 130, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
    config = transformers.XLMRobertaConfig(vocab_size=len(words), **sizes, **fixed)
    save(transformers.XLMRobertaForMaskedLM(config), transformers.XLMRobertaTokenizer(vocab=words), folder)
