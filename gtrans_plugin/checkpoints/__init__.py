"""Reading checkpoints, and making new ones from them."""
