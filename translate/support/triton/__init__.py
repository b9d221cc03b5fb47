"""Support code for Triton output."""
