"""Files shipped with the app: styles, browser scripts, model prompts and built-in questionnaires."""
