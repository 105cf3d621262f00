"""The sections of scripts/speed.py. Each yields a header and then the rows of its table."""
