"""From files to a request for the gate, and from its verdict to JSON, ledgers and reproducers."""
