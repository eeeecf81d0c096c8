"""Face detection, landmark fitting, tracking and cropping, for visible and thermal images."""
