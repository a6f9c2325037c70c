"""The networks, losses and search, in plain torch. Nothing here imports fairseq."""
