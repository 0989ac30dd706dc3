"""Compare FaST with the alternatives on one study."""
