"""Ways of finding cases, one for each kind of unit that is checked."""
