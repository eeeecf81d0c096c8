"""BlazeFace and Face Mesh."""
