"""What is kept on disk: the checkpoint file, the model folder and vocabularies. No model is built here."""
