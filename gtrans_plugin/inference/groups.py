"""How well each of GTrans's decoder groups translates alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..text.bleu import bleu_for
from .translator import Translator


def group_scores(
    data: Path, path: Path | None, groups: Sequence[int], sources: list[str], references: list[str], **options: Any
) -> tuple[dict[str, float], str]:
    """The BLEU of all the groups, and of each alone; and sacreBLEU's signature."""
    bleu = bleu_for(references, options.get("target_lang"))
    choices: dict[str, dict[str, str]] = {"all": {}}
    choices |= {str(group): {"decoder_groups": str(group)} for group in groups if len(groups) > 1}
    scores = {}
    for name, choice in choices.items():
        translations = Translator(data, path, model_overrides=choice, **options).translate(sources)
        scores[name] = round(bleu.corpus_score(translations, [references]).score, 2)
    return scores, str(bleu.get_signature())
