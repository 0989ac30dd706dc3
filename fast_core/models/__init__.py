"""Running a network, here or on a server. Nothing here knows a feature, reward or person."""
