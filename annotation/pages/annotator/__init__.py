"""The page that everybody sees, a module for each tab."""
