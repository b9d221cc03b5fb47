"""All that the gate knows of Triton, and every patch of its code."""
