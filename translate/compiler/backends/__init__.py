"""Back ends: each prints legal IR in one language, and decides nothing."""
