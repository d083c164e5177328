"""Readers and writers for formats that hold only splats: PLY, SPZ, SOG and .splat."""
