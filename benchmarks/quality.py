"""sacreBLEU on Multi30k's test 2016, for each trained tiny model and each way to decode it."""

import argparse
from pathlib import Path
from typing import Any

import ctranslate2
from sacrebleu.metrics import BLEU
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.export.ctranslate2 import export_ctranslate2
from gtrans_plugin.export.stock import export_fairseq
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.text.subwords import load_subwords


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    corpus = parser.parse_args().runs / "multi30k"
    data = corpus / "data"
    sources, references = (list(read_lines(data / f"test.de-en.{language}.txt")) for language in ("de", "en"))
    stock, gtrans, admin = (corpus / name / "checkpoint_best.pt" for name in ("stock", "gtrans", "admin"))

    def translate(path: Path, **options: Any) -> list[str]:
        return Translator(data, path, **options).translate(sources)

    export_fairseq(data, admin, corpus / "admin/plain.pt")
    export_ctranslate2(data, admin, corpus / "admin/engine")
    subwords = load_subwords(data)
    engine = ctranslate2.Translator(str(corpus / "admin/engine"))
    results = engine.translate_batch(subwords.encode(sources, out_type=str), beam_size=5, max_batch_size=64)

    systems = {
        "stock Transformer": translate(stock),
        "GTrans": translate(gtrans),
        "GTrans, logit mix": translate(gtrans, model_overrides={"group_mix": "logit"}),
        "GTrans, int8": translate(gtrans, int8=True),
        "Admin": translate(admin),
        "Admin, exported to fairseq": translate(corpus / "admin/plain.pt"),
        "Admin, exported to CTranslate2": [subwords.decode(result.hypotheses[0]) for result in results],
    }
    bleu = BLEU(references=[references])
    rows = [[name, f"{bleu.corpus_score(translations, None).score:.2f}"] for name, translations in systems.items()]
    print_table(["Model", "BLEU"], rows)
    print(bleu.get_signature())


if __name__ == "__main__":
    main()
