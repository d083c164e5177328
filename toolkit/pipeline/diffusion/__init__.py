"""The diffusion stage: pose-conditioned joint diffusion and compositional refinement (paper, sections 3.1 and 3.2)."""
