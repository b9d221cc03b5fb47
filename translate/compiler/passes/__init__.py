"""IR to IR rewrites, one a file. A target's package holds those that only it needs, and lists all of its own."""
