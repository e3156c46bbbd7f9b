"""Where cases come from, and what steers them."""
