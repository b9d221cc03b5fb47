"""What the host code of a translation from torch calls, whatever the target."""
