"""Raw text: reading it, and splitting it into subwords. Nothing here imports torch."""
