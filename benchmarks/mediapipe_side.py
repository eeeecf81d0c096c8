"""The MediaPipe part of the benchmarks. It runs in a separate environment, without ferbench.

python mediapipe_side.py track|stills FRAMES.npz OUT.npz
python mediapipe_side.py crop OUT.npz DIRECTORY ...
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh


def extract_points(faces, frame, indices=range(468)) -> np.ndarray:
    """Return the first face's landmarks in pixels, (len(indices), 2), or NaN without a face."""
    if not faces:
        return np.full((len(indices), 2), np.nan)
    landmarks = faces[0].landmark
    return (
        np.array([[landmarks[index].x, landmarks[index].y] for index in indices])
        * frame.shape[1::-1]
        - 0.5
    )


def time_landmarks(static_mode: bool, input_path: str, output_path: str) -> None:
    """Fit the face mesh to every frame, and save the CPU times and the landmarks.

    Parameters
    ----------
    static_mode : bool
        Whether to detect the face in every frame instead of tracking it.
    input_path : str
        An npz file of BGR clips, each uint8 (n_frames, height, width, 3).
    output_path : str
        The npz file that receives ``seconds`` and ``points`` for each frame. Times are from the
        faster of two runs, chosen per frame in static mode and per clip otherwise.
    """
    seconds, frame_points = [], []
    with FaceMesh(static_image_mode=static_mode, max_num_faces=1) as mesh:
        for clip in np.load(input_path).values():
            frames, times = np.ascontiguousarray(clip[..., ::-1]), np.empty((2, len(clip)))
            for run_times in times:
                mesh.process(np.zeros_like(frames[0]))  # A blank frame resets the tracker.
                faces = []
                for index, frame in enumerate(frames):
                    start = time.process_time()
                    faces.append(mesh.process(frame).multi_face_landmarks)
                    run_times[index] = time.process_time() - start
            seconds += list(times.min(axis=0) if static_mode else times[times.sum(axis=1).argmin()])
            frame_points += [
                extract_points(frame_faces, frame)
                for frame_faces, frame in zip(faces, frames, strict=True)
            ]
    np.savez(output_path, seconds=seconds, points=frame_points)


def time_cropping(output_path: str, *directories: str) -> None:
    """Crop the faces in directories of PNG frames, save them as npz, and print the CPU time."""
    volumes = []
    start = time.process_time()
    target_points = np.array([[16.0, 50], [88, 50], [52, 85]])
    with FaceMesh() as mesh:
        for directory in directories:
            volumes.append([])
            for path in sorted(Path(directory).glob("[!.]*.png")):
                grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
                faces = mesh.process(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)).multi_face_landmarks
                transform = cv2.estimateAffinePartial2D(
                    extract_points(faces, grey, (33, 263, 1)), target_points
                )
                volumes[-1].append(cv2.warpAffine(grey, transform[0], (104, 128)))
            mesh.process(np.zeros((64, 64, 3), np.uint8))
    print(time.process_time() - start)
    np.savez(output_path, *volumes)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    if sys.argv[1] == "crop":
        time_cropping(*sys.argv[2:])
    else:
        time_landmarks(sys.argv[1] == "stills", *sys.argv[2:])
