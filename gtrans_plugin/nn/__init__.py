"""This package has the networks and losses, in plain torch. Nothing here imports fairseq."""
