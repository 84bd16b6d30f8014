"""The embedded backend: namespaces around the host's own interpreters, with no daemon and no image."""
