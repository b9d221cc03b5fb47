"""IR to IR rewrites, one a file. `targets.py` lists the ones that each target needs."""
