"""What stands in for cuTile in host code, whatever the target."""
