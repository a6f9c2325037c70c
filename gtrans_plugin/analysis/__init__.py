"""Looking at results: scores, fusion weights and plots."""
