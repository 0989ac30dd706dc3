"""Step 4: from a reward to answers, by ranking samples and training on the best."""
