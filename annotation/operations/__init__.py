"""What is done to a study as a whole: import, export, report, examine, prepare a demo."""
