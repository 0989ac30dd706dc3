"""The methods that FaST is compared with, and how their results are judged."""
