"""Child processes that never outlive padfuzz."""
