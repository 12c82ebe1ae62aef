"""The commands that start, read and decide runs."""
