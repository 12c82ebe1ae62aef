"""The data that doors and the worker exchange, and that Temporal stores. The workflow replays it."""
