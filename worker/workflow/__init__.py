"""All the code that Temporal replays. Read CONTRIBUTING.md before you change it."""
