"""Cameras, images, rotations and triangle meshes."""
