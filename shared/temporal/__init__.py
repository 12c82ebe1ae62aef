"""Reaching Temporal, and starting, signalling and finding runs."""
