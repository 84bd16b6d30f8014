"""The portable backend: a container on any engine with Docker's API."""
