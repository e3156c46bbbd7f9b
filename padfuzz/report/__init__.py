"""What users read: prose, grids, repro scripts, and the terminal, Markdown, HTML and XML forms."""
