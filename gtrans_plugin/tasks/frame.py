"""The tokens that a task puts around the text."""

from typing import Any, NamedTuple

from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask


class Frame(NamedTuple):
    """The ids before a source, the id that ends it, and the ids from which the decoder starts."""

    source_start: list[int]
    source_end: int
    target_start: list[int]


def frame_of(settings: Any, task: Any, direction: tuple[str, str] | None = None) -> Frame:
    """Gives the frame for a direction, which by default is the one in the task's `settings`."""
    dictionary = task.target_dictionary
    end = dictionary.eos()
    if not isinstance(task, TranslationMultiSimpleEpochTask):
        return Frame([], end, [dictionary.bos(), end] if getattr(settings, "add_bos_token", False) else [end])
    source, target = direction or (settings.source_lang, settings.target_lang)
    source_kind, target_kind = settings.langtoks["main"]
    source_tag = task.data_manager.get_encoder_langtok(source, target, source_kind)
    target_tag = task.data_manager.get_decoder_langtok(target, target_kind)
    if settings.lang_tok_replacing_bos_eos:
        return Frame([], source_tag or end, [target_tag or end])
    return Frame([source_tag] if source_tag else [], end, [end, target_tag] if target_tag else [end])
