"""Step 2: rate a response on a feature, by counting, by embedding or by a judge."""
