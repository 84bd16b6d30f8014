"""What the Python and Lua workers share. It calls `posix`, since `os` is slow to import and often patched."""
