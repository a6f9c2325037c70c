"""`gtrans train`: the steps from a corpus to a model folder, and the launcher of `fairseq-train`."""
