"""Training examples for the diffusion networks: the draft of a photo, and ground-truth views of its subject."""
