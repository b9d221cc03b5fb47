"""Cases for a host function or module, whose whole calls are compared."""
