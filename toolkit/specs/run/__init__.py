"""Runs loaded specs against their servers."""
