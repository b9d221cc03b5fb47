"""CPU interpreters for what each vendor's own compiler makes of a kernel. They share no code with the translator."""
