"""What stands in for TileLang in host code, whatever the target."""
