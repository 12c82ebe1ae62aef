"""Text for people: plans in plain words, with nothing hidden and no secrets."""
