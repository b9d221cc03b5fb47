"""A user's files as text: reading, outlining and writing them."""
