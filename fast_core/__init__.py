"""The FaST method as a library. It knows nothing of pages or SQL."""
