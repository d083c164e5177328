"""The build pipeline, with one subpackage per stage."""
