"""Styles, scripts, templates, model prompts, the feature catalogue and the questionnaires."""
