"""Module paths that the pickles of logged models name."""
