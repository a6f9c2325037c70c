"""The real BART and XLM-R after `gtrans import`, against transformers. It downloads both."""

import argparse
from pathlib import Path

import torch
import transformers
from fairseq.models.bart import BARTModel
from fairseq.models.roberta import XLMRModel
from tables import print_table

from gtrans_plugin.importers.huggingface import import_model
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.lines import read_lines

MODELS = {"bart-base": "facebook/bart-base", "xlmr": "FacebookAI/xlm-roberta-base"}


@torch.no_grad()
def compare(name: str, folder: Path, lines: list[str]) -> list[str]:
    is_bart = "bart" in name
    hub = (BARTModel if is_bart else XLMRModel).from_pretrained(str(folder)).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = zip(lines, tokenizer(lines).input_ids, load_codec(folder, "en").encode(lines), strict=True)
    same = sum(hub.encode(line).tolist() == theirs == [0, *ours] for line, theirs, ours in ids)

    batch = tokenizer(lines[:: len(lines) // 16], padding=True, return_tensors="pt")
    tokens, real = batch.input_ids, batch.attention_mask.bool()
    original = (transformers.AutoModelForSeq2SeqLM if is_bart else transformers.AutoModelForMaskedLM).from_pretrained(
        name
    )
    prefix = tokens.roll(1, dims=1).index_fill(1, torch.tensor(0), tokenizer.eos_token_id)
    inputs, options = ([tokens, real.sum(dim=1), prefix], {"decoder_input_ids": prefix}) if is_bart else ([tokens], {})
    expected = original(**batch, **options, output_hidden_states=True)
    states = (expected.decoder_hidden_states if is_bart else expected.hidden_states)[-1]
    differences = [hub.model(*inputs, features_only=True)[0] - states, hub.model(*inputs)[0] - expected.logits]
    return [name, f"{same:,} of {len(lines):,}", *(f"{one[real].abs().max():.1e}" for one in differences)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    lines = [line for side in ("en", "de") for line in read_lines(runs / f"multi30k/text/val.{side}")]
    rows = []
    for folder, name in MODELS.items():
        if not (runs / folder / "model.pt").exists():
            import_model(name, runs / folder)
        rows.append(compare(name, runs / folder, lines))
    print_table(["Model", "Lines with equal ids", "Last layer", "Logits"], rows)


if __name__ == "__main__":
    main()
