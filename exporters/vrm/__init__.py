"""VRM 1.0 writing."""
