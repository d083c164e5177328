"""Reconstruction quality, measured against ground truth."""
