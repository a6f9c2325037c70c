"""Removes from a SentencePiece model what its trainer recorded of the machine and the text."""

from pathlib import Path

from ..text.subwords import MODEL_FILE


def clean_subword_models(folder: Path) -> None:
    """SentencePiece's own trainer stores its file names, and may store sample sentences. Encoding reads neither."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # a deployment may leave protobuf out

    for path in folder.glob(f"*{MODEL_FILE}"):
        model = ModelProto.FromString(path.read_bytes())
        size = model.ByteSize()
        model.DiscardUnknownFields()  # the samples are one, in the newer releases
        for spec, names in (
            (model, ("self_test_data",)),
            (model.trainer_spec, ("input", "model_prefix", "seed_sentencepieces_file")),
            (model.normalizer_spec, ("normalization_rule_tsv",)),
            (model.denormalizer_spec, ("normalization_rule_tsv",)),
        ):
            for field, _ in spec.ListFields():
                if field.name in names:
                    spec.ClearField(field.name)
        if model.ByteSize() < size:
            path.write_bytes(model.SerializeToString())
