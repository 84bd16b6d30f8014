"""Sessions that outlast a command. Each is in a holder process, behind a socket of its user's alone."""
