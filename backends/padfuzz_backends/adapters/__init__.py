"""One adapter per library. Each imports its library only when it is opened."""
