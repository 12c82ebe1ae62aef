"""What each command, click, message and event does."""
