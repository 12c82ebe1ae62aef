"""MCP servers."""

from worker.tools.servers.connection import Connection

__all__ = ["Connection"]
