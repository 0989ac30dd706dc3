"""Step 4 for a study: a person's answers and their adapter."""
