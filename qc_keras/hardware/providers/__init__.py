"""One package for each device provider."""
