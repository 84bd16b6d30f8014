"""The host's functions that sandboxed code may call, and the serving of those calls."""
