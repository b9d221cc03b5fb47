"""Another module of the user's, with settings and code that forms.py uses."""

TEMPERATURE = 2.0
OFFSET = 0.5
IMPORTED_LATE = 3.0
UNREAD = 1


def shifted(x):
    return x + OFFSET
