"""A study on disk: its schema, its queries, and the files that go in and out."""
