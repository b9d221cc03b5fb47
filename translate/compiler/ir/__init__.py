"""The tile IR: one meaning between every source and every target. docs/architecture.md defines it."""
