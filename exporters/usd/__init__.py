"""USD reading and writing."""
