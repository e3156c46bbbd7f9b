"""Where a model or a program pads, and what tests each such site."""
