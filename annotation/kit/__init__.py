"""A study as a folder for a paper: its data, and the methods, tables and figures made from them."""
