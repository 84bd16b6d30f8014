"""A job's `tests`: how they are written, what each language needs to run them, and their verdict."""
