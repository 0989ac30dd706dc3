"""A person's style with no training for them: from their favourites, or from the style model."""
