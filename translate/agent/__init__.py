"""What coding agents use: the MCP server and the skill file."""
