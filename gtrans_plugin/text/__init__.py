"""Raw text: reading it, splitting it into subwords, and generating the demo corpus."""
