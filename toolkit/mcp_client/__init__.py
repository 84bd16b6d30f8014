"""A small MCP client for testing servers.

The SDK's client checks, normalises and caches what it receives, and raises where a server is wrong. A test
must see each reply as it was sent, so this one speaks JSON-RPC itself.
"""
