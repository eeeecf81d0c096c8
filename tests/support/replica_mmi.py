"""A simulated MMI download; see `replicas`."""

from fractions import Fraction
from itertools import count, product

import cv2
import numpy as np

from ferbench.datasets.simulator.demo import write_image
from ferbench.datasets.synthetic.expressions import BASIC
from support.replica_helpers import (
    DEFAULT_LABELS,
    ExpectedSample,
    create_replica,
    render_recording,
    write_file,
)
from support.replica_media import interlace_fields, render_profile_views, write_video

MMI_VIEWS = {1: "right", 2: "left", 21: "profile", 28: "sideways", 35: "sideways", 53: "full"}
"""By subject number: the face's orientation in the stored frame, or which half is frontal."""
_MMI_PIXEL_ASPECT = Fraction(16, 15)


def _write_session(directory, stem, view, code):
    track = {"profile": 1, "left": 2, "right": 2}.get(view, 0)
    write_file(
        directory / "session.xml",
        f'<?xml version="1.0" encoding="UTF-8"?>\n<session sessionId="{directory.name}">\n'
        f'  <track type="Video" view="{track}" filename="{stem}.avi"/>\n</session>\n',
    )
    tag = f'  <Metatag Name="Emotion" Value="{code}"/>\n' if code else ""
    write_file(
        directory / f"{stem}.xml",
        '<?xml version="1.0" encoding="UTF-8"?>\n<ActionUnitCoding>\n'
        f'  <Metatag Name="Posed" Value="1"/>\n{tag}</ActionUnitCoding>\n',
    )


def _write_markers(path, take):
    """Mark the onset, apex, offset and end of each action unit, counting frames from 1."""
    levels = take.levels[0::2]
    active_frames, apex_frames = (
        np.flatnonzero(levels > 0),
        np.flatnonzero(levels > 0.9 * levels.max()),
    )
    starts = [
        (1, active_frames[0]),
        (2, apex_frames[0]),
        (3, apex_frames[-1] + 1),
        (0, active_frames[-1] + 1),
    ]
    markers = "".join(f'<Marker Type="{kind}" Frame="{index + 1}"/>' for kind, index in starts)
    units = [unit for unit, strength in take.units.items() if strength > 0.2]
    body = "".join(f'  <ActionUnit Number="{unit}">{markers}</ActionUnit>\n' for unit in units)
    write_file(path, f"<ActionUnitCoding>\n{body}</ActionUnitCoding>\n")


def _write_clip(path, seed, person, label, view, frames, full_size):
    """Render at twice the frame rate with square pixels, then encode like a PAL camcorder."""
    width, height = (768, 576) if full_size else (384, 288)
    halves = (width // 2, height)
    size = {"sideways": (height, width), "left": halves, "right": halves}.get(view, (width, height))
    take = render_recording(False, seed, person, label, frames=2 * frames, size=size, shape="peak")
    fields = take.frames
    if view == "sideways":
        fields = np.rot90(fields, axes=(1, 2))
    elif view != "full":
        side = render_profile_views(take, seed, person)
        panels = {"profile": [side], "left": [fields, side], "right": [side[:, :, ::-1], fields]}
        fields = np.concatenate(panels[view], axis=2)
    stored = [
        cv2.resize(frame, (int(width / _MMI_PIXEL_ASPECT), height))
        for frame in interlace_fields(fields)
    ]
    codec, options = ("dvvideo", {}) if full_size else ("mpeg4", {"flags": "+ildct"})
    write_video(path, stored, codec, aspect=_MMI_PIXEL_ASPECT, options=options)
    return take


def write_mmi(
    directory, *, seed=0, views=MMI_VIEWS, labels=DEFAULT_LABELS, frames=16, full_size=False
):
    """MMI: interlaced neutral-apex-neutral clips; 720 x 576 DV if ``full_size``, else half that.

    Each person's first clip has an oao file. One session has a higher emotion code, one has
    none and one holds only a still.
    """
    replica = create_replica(directory, seed)
    sessions = (
        replica.root / "mmi-facial-expression-database/Sessions" / str(n) for n in count(1841)
    )
    for (person, view), (number, label) in product(views.items(), enumerate(labels, 1)):
        session, subject = next(sessions), f"S{person:03d}"
        path = session / f"{subject}-{number:03d}.avi"
        _write_session(session, path.stem, view, BASIC.index(label) + 1)
        take = _write_clip(path, seed, person, label, view, frames, full_size)
        if number == 1:
            _write_markers(session / f"{path.stem}-oao_aucs.xml", take)
        is_rotated = view == "sideways"
        facts = {
            "view": "full" if is_rotated else view,
            "rotation": 90 if is_rotated else 0,
            "oao": number == 1,
        }
        if view == "profile":
            replica.left_out[path] = "profile"
        else:
            replica.samples.append(
                ExpectedSample(path, subject, label, frames, take.apex // 2, facts)
            )
    for number, code, reason in [(101, 9, "another emotion"), (102, None, "unlabelled")]:
        path = next(sessions) / f"S053-{number}.avi"
        _write_session(path.parent, path.stem, "full", code)
        _write_clip(path, seed, 53, "calm", "full", 2 + number % 2, full_size)
        replica.left_out[path] = reason
    still = next(sessions) / "S053-103.jpg"
    _write_session(still.parent, still.stem, "full", 4)
    write_image(
        still, render_recording(False, seed, 53, "happiness", frames=1, size=(240, 240)).frames[0]
    )
    replica.left_out[still] = "still"
    return replica
