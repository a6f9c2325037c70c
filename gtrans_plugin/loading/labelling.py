"""The names of the tasks whose models give labels."""

LABELLING_TASKS = ("token_classification", "sentence_prediction")
