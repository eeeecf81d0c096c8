"""The input of the appearance model."""
