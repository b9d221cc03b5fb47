"""Front ends: each reads one language into the IR."""
