"""The `kdcs` command: argument parsing and printing. The library loads only once a command runs."""
