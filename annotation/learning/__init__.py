"""Steps 1 to 3 for a study: its features, its scores and its profiles."""
