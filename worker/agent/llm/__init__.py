"""Calling a model: the endpoint, the prompt and the reply."""
