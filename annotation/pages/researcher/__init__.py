"""The researcher's page, a module for each tab."""
