"""Trains the estimator, the network that labels a photo and estimates its shape, shading and pose."""
