"""Forms and App Home."""
