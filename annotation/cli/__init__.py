"""The command line: its flags, what each command prints, and serving until Ctrl+C."""
