"""Checkpoint files and model folders: reading them, and making new ones from them."""
