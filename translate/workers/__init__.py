"""Runs the user's code in processes of its own: the gate does so, and a front end that has to trace."""
