"""`aligner: cropped`: each frame is a pre-cropped face, used undistorted whatever its content."""

from ferbench.faces.aligners.none import NoAligner


class CroppedAligner(NoAligner):
    """A `NoAligner` that preserves the aspect ratio and accepts blank frames."""

    preserve_aspect_ratio = True
