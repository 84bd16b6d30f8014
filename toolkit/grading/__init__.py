"""Runs whole programs in clean sandboxes, and judges what they print."""

FORMAT = 1
"""The version of the job line and the result line."""
