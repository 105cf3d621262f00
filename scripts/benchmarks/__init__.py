"""The sections of docs/speed.md. Each yields a header and then the rows of its table."""
