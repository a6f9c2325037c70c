"""The tokens that a task puts around the text."""

from typing import Any, NamedTuple

MULTILINGUAL = "translation_multi_simple_epoch"


class Frame(NamedTuple):
    source_start: list[int]
    source_end: int
    target_start: list[int]


def frame_of(settings: Any, task: Any, direction: tuple[str, str] | None = None) -> Frame:
    """By default for the direction in the task's `settings`."""
    dictionary = task.target_dictionary
    end = dictionary.eos()
    if settings._name != MULTILINGUAL:
        return Frame([], end, [dictionary.bos(), end] if getattr(settings, "add_bos_token", False) else [end])
    source, target = direction or (settings.source_lang, settings.target_lang)
    source_kind, target_kind = settings.langtoks["main"]
    source_tag = task.data_manager.get_encoder_langtok(source, target, source_kind)
    target_tag = task.data_manager.get_decoder_langtok(target, target_kind)
    if settings.lang_tok_replacing_bos_eos:
        return Frame([], source_tag or end, [target_tag or end])
    return Frame([source_tag] if source_tag else [], end, [end, target_tag] if target_tag else [end])
