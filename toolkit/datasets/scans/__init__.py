"""Ground-truth scans and rigged characters."""
