"""Synthetic people: openly licensed characters and dressed bodies, posed and photographed with true labels."""
