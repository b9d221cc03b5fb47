"""What host code that was written for Triton needs."""
