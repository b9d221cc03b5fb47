"""One file for each command that works on a single file."""
