"""Files: cases, the corpus, run folders and settings. Opening one never runs what it names."""
