"""Published releases of a library: installing one as a backend, and searching among them."""
