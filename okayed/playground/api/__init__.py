"""The playground's Web API."""
