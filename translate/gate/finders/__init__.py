"""Ways of finding cases, one for each kind of unit: a kernel, a factory's program, or a host function."""
