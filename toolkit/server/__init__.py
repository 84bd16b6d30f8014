"""Serves sandboxes to callers who are not trusted.

The modules here are what every protocol shares: the operator's ceilings, addresses, tokens and the HTTP
transport. Each protocol has a folder, and a new HTTP route starts in `api/app.py`.
"""
