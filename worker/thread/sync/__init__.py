"""Making Slack hold the rendered messages."""
