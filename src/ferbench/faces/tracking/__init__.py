"""Initial face detection, and tracking through a clip."""
