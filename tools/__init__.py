"""Scripts for those who work on padfuzz. They are not installed with it."""
