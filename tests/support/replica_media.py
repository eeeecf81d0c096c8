"""Videos, profile views and landmark templates for the dataset replicas."""

from fractions import Fraction

import av
import cv2
import numpy as np

from ferbench.datasets.synthetic import canvas
from ferbench.datasets.synthetic.head import make_head
from ferbench.datasets.synthetic.people import make_person
from ferbench.faces import schemes

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 265922\n"


def write_video(path, frames, codec, *, rate=25, aspect=None, options=None, sound=False):
    """Encode RGB frames. ``aspect`` is the pixel width divided by the pixel height."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=rate, options=options or {})
        video.cctx.height, video.cctx.width = frames[0].shape[:2]
        video.cctx.pix_fmt, video.cctx.thread_count = "yuv420p", 1
        video.cctx.bit_rate = 2 * video.cctx.width * video.cctx.height * rate
        if aspect:
            video.cctx.sample_aspect_ratio = Fraction(aspect)
        audio = container.add_stream("aac", rate=48000, layout="mono") if sound else None
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(video.encode())
        if audio:
            silence = np.zeros((1, 48000 * len(frames) // rate), np.float32)
            audio_frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            audio_frame.sample_rate = 48000
            container.mux(audio.encode(audio_frame) + audio.encode())


def write_av_frames(
    path, frames, codec, pixel_format, *, times=None, turn=None, options=None, **tags
):
    """Encode `av.VideoFrame`s at ``times`` in milliseconds, or at 25 frames per second.

    ``turn`` holds the arguments of FFmpeg's display rotation, and ``tags`` the color metadata.
    """
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=25, options=options or {})
        video.cctx.width, video.cctx.height = frames[0].width, frames[0].height
        video.cctx.pix_fmt, video.cctx.thread_count = pixel_format, 1
        video.cctx.time_base = Fraction(1, 1000 if times else 25)
        for name, value in tags.items():
            setattr(video.cctx, name, value)
        if turn:
            video.set_display_rotation(*turn)
        for index, frame in enumerate(frames):
            frame.pts = times[index] if times else index
            frame.time_base = video.cctx.time_base
            container.mux(video.encode(frame))
        container.mux(video.encode())


def interlace_fields(fields):
    """Interlace pairs of images: the first supplies the odd rows and the second the even rows."""
    frames = np.array(fields[0::2])
    frames[:, 0::2] = np.array(fields[1::2])[:, 0::2]
    return frames


def render_profile_views(recording, seed, person_index):
    """Render the recording's head in profile, by moving each row's pixels to their depth."""
    person = make_person(seed, person_index)
    head = make_head(person)
    height, width = recording.frames.shape[1:3]
    middle = int(canvas.to_pixels((0, 0))[0])
    half_x = canvas.X[0, middle:]
    forward = 1.5 * head.depth[:, middle:] - 0.5 - 0.9 * canvas.smoothstep(half_x, 0.95, 1.4)
    forward = np.minimum.accumulate(forward, axis=1) - 1e-3 * half_x
    rows = zip(forward[:, ::-1], head.alpha[:, middle:], strict=True)
    source_x, alpha = np.empty((2, canvas.HEIGHT, canvas.WIDTH), np.float32)
    for row, (depths, alpha_row) in enumerate(rows):
        source_x[row] = np.interp(canvas.X[0], depths, half_x[::-1])
        alpha[row] = np.interp(canvas.X[0], depths, alpha_row[::-1], left=0, right=0)
    face = np.dstack([source_x, np.broadcast_to(canvas.Y, source_x.shape), np.ones_like(source_x)])

    neutral_points = np.column_stack([person.points, np.ones(68)])
    rigid_indices = [27, 28, 30, 33, 36, 39, 42, 45]
    scale = min(width / canvas.WIDTH, height / canvas.HEIGHT)
    affine = np.array([[scale, 0, (width - scale * canvas.WIDTH) / 2], [0, scale, 0]])
    views = []
    for frame, points in zip(recording.frames, recording.landmarks, strict=True):
        to_frame = np.linalg.lstsq(neutral_points[rigid_indices], points[rigid_indices])[0]
        side = canvas.sample_image(frame, (face @ to_frame).astype(np.float32))
        background = frame[0, 0].tolist()
        side = cv2.blendLinear(side, np.full_like(side, background), alpha, 1 - alpha)
        views.append(cv2.warpAffine(side, affine, (width, height), borderValue=background))
    return np.array(views)


# WebMorph's points on the image's left and midline. They are interpolated along a polyline
# through some of the 68 landmarks, then shifted by a fraction of the interpupillary distance.
_TEMPLATE = [
    (range(2, 10), [37, 38, 40, 41], (0, 0)),
    (range(18, 23), [36, 37, 38, 39], (0, 0)),
    (range(28, 31), [41, 40], (0, 0)),
    (range(34, 39), [36, 37, 38, 39], (0, -0.07)),
    (range(44, 47), [36, 41, 40, 39], (0, 0.12)),
    (range(50, 55), [27, 30], (-0.13, 0)),
    ([55], [33], (0, 0)),
    (range(61, 66), [31, 32], (-0.03, -0.03)),
    (range(71, 77), [17, 18, 19, 20, 21], (0, -0.02)),
    (range(83, 85), [18, 20], (0, 0.04)),
    (range(87, 91), [48, 49, 50, 51], (0, 0)),
    (range(94, 97), [60, 61, 62], (0, 0)),
    (range(99, 102), [60, 67, 66], (0, 0)),
    (range(104, 107), [59, 58, 57], (0, 0)),
    (range(109, 112), [0, 1, 2], (0, 0)),
    (range(115, 120), [0, 1, 2], (-0.13, 0)),
    (range(125, 130), [3, 4, 5, 6, 7, 8], (0, 0)),
    (range(134, 140), [0, 17, 19, 27], (0, -0.7)),
    (range(145, 152), [1, 17, 19, 27], (0, -1.4)),
    (range(158, 161), [31, 48], (-0.13, 0)),
    (range(164, 167), [1, 31], (0, 0)),
    (range(170, 172), [32, 50], (0, 0)),
    (range(174, 176), [57, 8], (0, 0)),
    (range(176, 178), [58, 57], (0, 0.15)),
    (range(179, 181), [17, 19], (0, -0.2)),
    ([183, 185, 186], [4, 5], (0, 0.4)),
]


def format_webmorph_template(points):
    """Return the text of a .tem file: 189 points derived from the 68, then the line definitions."""
    pupil = schemes.IBUG.point(points, "left_pupil")
    pupil_distance = float(schemes.IBUG.get_pupil_distance(points))
    template = np.full((189, 2), np.nan)
    template[:2] = pupil, schemes.IBUG.point(points, "right_pupil")
    for indices, polyline, shift in _TEMPLATE:
        positions = np.linspace(0, len(polyline) - 1, len(indices))
        left_indices, right_indices = np.array(indices), np.take(schemes.WEBMORPH.mirror, indices)
        sides = [
            (left_indices, polyline, 1),
            (right_indices, np.take(schemes.IBUG.mirror, polyline), -1),
        ]
        for targets, line, side in sides:
            interpolated = [np.interp(positions, range(len(line)), axis) for axis in points[line].T]
            template[targets] = np.transpose(interpolated) + pupil_distance * np.multiply(
                shift, (side, 1)
            )
    return "189\n" + "".join(f"{x:.1f}\t{y:.1f}\n" for x, y in template) + "1\n0\n2\n0 1\n"
