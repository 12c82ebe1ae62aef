"""Slack's Web API, and building and reading its messages."""
