"""A job's `tests`: how they are written, and what each language needs to run them."""
