"""The body model, its skeleton, and conversion to other rigs."""
