"""Support code for output in TileLang's Ascend dialect. It replaces definitions of the same names."""
