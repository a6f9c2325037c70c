"""From a user's text files to a fairseq data folder."""
