"""The MCP server behind `toolkit serve`. Its tools are public; its Python names are not."""
