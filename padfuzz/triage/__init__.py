"""From a discrepancy to a finding: shrink it, name it, and tell it from those already found."""
