"""The real BART and XLM-R after `gtrans import`, against transformers. It downloads both."""

import argparse
from pathlib import Path

import torch
import transformers
from fairseq.models.bart import BARTModel
from fairseq.models.roberta import XLMRModel

from gtrans_plugin.store.vocabulary import load_codec

from .. import inputs
from ..paths import RUNS
from ..store import Store

TABLES = {
    "imports": """Each imported model is compared with transformers on Multi30k's validation lines, in English and
        German. The differences are the largest over 17 of those lines."""
}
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
    given, options = ([tokens, real.sum(dim=1), prefix], {"decoder_input_ids": prefix}) if is_bart else ([tokens], {})
    expected = original(**batch, **options, output_hidden_states=True)
    states = (expected.decoder_hidden_states if is_bart else expected.hidden_states)[-1]
    differences = [hub.model(*given, features_only=True)[0] - states, hub.model(*given)[0] - expected.logits]
    return [f"`{name}`", f"{same:,} of {len(lines):,}", *(f"{one[real].abs().max():.1e}" for one in differences)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    german, english = inputs.sentences("val")
    lines = [*english, *german]
    rows = []
    for folder, name in MODELS.items():
        if not (RUNS / folder / "model.pt").exists():
            inputs.call("gtrans", "import", name, "--output", RUNS / folder)
        rows.append(compare(name, RUNS / folder, lines))
    Store.of(__file__, TABLES).record("imports", ["Model", "Lines with equal ids", "Last layer", "Logits"], rows)


if __name__ == "__main__":
    main()
