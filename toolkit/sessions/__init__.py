"""Interpreters whose state lasts, the public sessions over them, and the two things that hold them."""
