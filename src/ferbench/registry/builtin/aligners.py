"""The built-in aligners."""

from ferbench.core.declarations import Aligner

ALIGNERS = [
    Aligner(
        "mesh",
        "ferbench.faces.aligners.mesh.aligner:MeshAligner",
        needs="face_models",
        summary="aligned with BlazeFace and Face Mesh",
    ),
    Aligner(
        "cascade",
        "ferbench.faces.cascade:CascadeAligner",
        needs="cascade",
        summary="aligned with a Viola-Jones detector and an incremental regression cascade",
    ),
    Aligner(
        "given",
        "ferbench.faces.aligners.given:GivenAligner",
        needs="landmarks",
        summary="aligned by the dataset's own landmarks",
    ),
    Aligner(
        "cropped",
        "ferbench.faces.aligners.cropped:CroppedAligner",
        landmarks=False,
        summary="used as they came, already cropped, and scaled without distortion",
        landmarks_by="mesh",
    ),
    Aligner(
        "none",
        "ferbench.faces.aligners.none:NoAligner",
        landmarks=False,
        summary="used as they came, already cropped",
    ),
]
