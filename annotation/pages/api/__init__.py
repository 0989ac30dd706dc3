"""The routes under /v1, which other programs call with the study's key."""
