"""The face simulator: synthetic subjects, expressions, and visible and thermal cameras."""
