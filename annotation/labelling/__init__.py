"""People and their queues: who is shown what, and what they said."""
