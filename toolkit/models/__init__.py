"""The diffusion networks, their checkpoints and their inference backends. This module does not import torch."""
