"""Writing a model in another form: one file for each format."""
