"""Derivation of the body model from Anny."""
