"""Step 3: fit a person's weights (FaRM), learn their prior, and choose their next pair."""
