"""A trained model at work: translating and scoring raw text."""
