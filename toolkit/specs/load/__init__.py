"""Reads spec files, and finds their faults before anything runs."""
