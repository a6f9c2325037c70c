"""The tasks of the models that label words or sentences, from a model folder or from their data."""

from pathlib import Path
from typing import Any

from fairseq import tasks
from fairseq.tasks.sentence_prediction import SentencePredictionTask

from ..errors import InputError
from ..store.vocabulary import MASK, load_codec, load_dictionary
from ..tasks.token_classification import NAME as WORDS
from ..text.tokenizers import has_tokenizer

SENTENCES = "sentence_prediction"
LABELLING_TASKS = (WORDS, SENTENCES)


def text_folder(data: Path) -> Path:
    """Where the text's vocabulary is: `sentence_prediction` keeps its text and its labels in a folder each."""
    return data / "input0" if (data / "input0").is_dir() else data


def setup_labelling(data: Path, config: Any, stored: dict[str, Any]) -> tasks.FairseqTask:
    """A task whose `state.labels` are the labels' names. `stored` is the checkpoint's state of the task."""
    if config._name == WORDS:
        config.vocab = str(data)
        task = tasks.setup_task(config)
    else:
        if config.regression_target:
            raise InputError("the model was trained with --regression-target, so it gives numbers and no labels")
        dictionary = load_dictionary(text_folder(data), None)
        dictionary.add_symbol(MASK)
        task = SentencePredictionTask(config, dictionary, None)
    task.load_state_dict({"labels": stored.get("labels") or _label_names(data / "label", config.num_classes)})
    return task


def _label_names(folder: Path, count: int) -> list[str]:
    """fairseq's classes are the first words of a dictionary, which `gtrans prepare` may have spelled its own way."""
    dictionary = load_dictionary(folder, None)
    ids = range(dictionary.nspecial, min(dictionary.nspecial + count, len(dictionary)))
    if len(ids) < count:
        raise InputError(f"{folder} has {len(ids)} labels, and the model has {count}")
    if not has_tokenizer(folder, None):
        return [dictionary[index] for index in ids]
    codec = load_codec(folder, None)
    return [codec.decode([index]) for index in ids]
