"""sacreBLEU on Multi30k's test 2016, for each trained tiny model and each way to decode it."""

import argparse
from pathlib import Path
from typing import Any

import ctranslate2
from sacrebleu.metrics import BLEU

from gtrans_plugin import Translator
from gtrans_plugin.text.subwords import load_subwords

from .. import inputs
from ..store import Store

TABLES = {
    "four-epochs": """Multi30k de-en, test 2016: 4 + 4 plain layers of width 128, 4,000 joint subwords, 4 epochs under
        Adam, beam 5. GTrans is the paper's form. Each model is its best epoch by validation loss. With one seed, the
        differences are no evidence that one model beats another."""
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    corpus, (sources, references) = inputs.multi30k(), inputs.sentences("test_2016_flickr")
    data = corpus / "data"
    stock, gtrans, admin = (inputs.four_epochs(name) / "checkpoint_best.pt" for name in ("stock", "gtrans", "admin"))

    def translate(path: Path, **options: Any) -> list[str]:
        return Translator(data, path, **options).translate(sources)

    plain, converted = corpus / "admin-plain.pt", corpus / "admin-engine"
    for kind, output in (("fairseq", plain), ("ctranslate2", converted)):
        inputs.call("gtrans", "export", data, "--path", admin, "--format", kind, "--output", output)
    subwords = load_subwords(data)
    engine = ctranslate2.Translator(str(converted))
    results = engine.translate_batch(subwords.encode(sources, out_type=str), beam_size=5, max_batch_size=64)

    systems = {
        "stock Transformer": translate(stock),
        "GTrans": translate(gtrans),
        "GTrans, logit mix": translate(gtrans, model_overrides={"group_mix": "logit"}),
        "GTrans, int8": translate(gtrans, int8=True),
        "Admin": translate(admin),
        "Admin, exported to fairseq": translate(plain),
        "Admin, exported to CTranslate2": [subwords.decode(result.hypotheses[0]) for result in results],
    }
    bleu = BLEU(references=[references])
    rows = [[name, f"{bleu.corpus_score(translations, None).score:.2f}"] for name, translations in systems.items()]
    Store.of(__file__, TABLES).record("four-epochs", ["Model", "BLEU"], rows)
    print(bleu.get_signature())


if __name__ == "__main__":
    main()
