"""Step 1: propose features, and keep those on which the responses differ."""
