"""Synthetic datasets in the directory layouts of the real ones, with their reported quirks.

Every writer is small by default, writes SYNTHETIC.txt and returns a `Replica`. With ``blank=True``
the images are cheap 16 x 16 noise, for tests that only read the layout.
"""

from itertools import product
from pathlib import Path

import cv2

from ferbench.datasets.simulator.demo import write_image
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.datasets.synthetic.people import make_rng
from ferbench.io.transforms import fit_similarity, warp_image
from support.replica_helpers import (
    DEFAULT_LABELS,
    ExpectedSample,
    create_replica,
    render_recording,
    write_file,
    write_table,
)
from support.replica_media import LFS_POINTER, format_webmorph_template, write_video
from support.replica_mmi import write_mmi as write_mmi
from support.replica_nvie import write_nvie as write_nvie


def _to_gray(frame):
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def _to_near_infrared(frame):
    """Skin is bright in near infrared, as it is in red."""
    return cv2.extractChannel(frame, 0)


CKPLUS_COUNTS = {
    "anger": 45, "contempt": 18, "disgust": 59, "fear": 25, "happiness": 69, "sadness": 28,
    "surprise": 83,
}  # fmt: skip
"""In the order of CK+'s codes, from 1."""


def _plan_ckplus_labels(real_counts, people, labels):
    """Each person's sequences in order; None is an unlabelled one."""
    if not real_counts:
        plan = [list(labels) for _ in range(people)]
        plan[0] += ["contempt", None]
        plan[-1] += [None]
        return plan
    plan = [[] for _ in range(123)]
    basic = [label for label in BASIC for _ in range(CKPLUS_COUNTS[label])]
    for index, label in enumerate(basic):
        plan[index % 106].append(label)
    for index in range(CKPLUS_COUNTS["contempt"]):
        plan[100 + index].append("contempt")
    for index in range(593 - 327):
        plan[index % 123].append(None)
    return plan


def write_ckplus(
    directory, *, seed=0, people=4, labels=BASIC, real_counts=False, full_size=False, extras=True,
    wrappers=("extended-cohn-kanade-images", "Emotion_labels", "Landmarks"), blank=False,
    part=0, parts=1,
):  # fmt: skip
    """CK+. ``real_counts``: 593 sequences of 123 people, 309 of them in the six classes.

    ``full_size``: 640 x 490 and so on, 6 to 30 frames; else 3/8 of that and 6 to 8 frames.
    ``extras=False`` omits contempt and unlabelled sequences. ``part`` of ``parts`` writes that
    share of the people. The benchmark's replica is real counts at full size without extras.
    """
    replica = create_replica(directory, seed)
    names = ("cohn-kanade-images", "Emotion", "Landmarks")
    images, emotions, landmarks = (
        replica.root / wrapper / name for wrapper, name in zip(wrappers, names, strict=True)
    )
    plan = _plan_ckplus_labels(real_counts, people, labels)
    numbers = range(1, 124) if real_counts else [*range(5, 4 + people), 109]
    for person in range(part, len(plan), parts):
        subject = f"S{numbers[person]:03d}"
        # Most people are 640 x 490 and grey; the last ones were filmed in colour.
        size = {1: (640, 480), 2: (720, 480)}.get(len(plan) - person, (640, 490))
        is_color = size[1] == 480
        size = size if full_size else (size[0] * 3 // 8, size[1] * 3 // 8)
        for number, label in enumerate(plan[person], 1):
            if not extras and label not in BASIC:
                continue
            sequence_path, format_stem = (
                Path(subject, f"{number:03d}"),
                f"{subject}_{number:03d}_{{:08d}}".format,
            )
            length = int(make_rng(seed, sequence_path).integers(6, 31 if full_size else 9))
            take = render_recording(
                blank, seed, person, label or "calm", frames=length, size=size, take=number
            )
            for index, (frame, points) in enumerate(zip(take.frames, take.landmarks, strict=True)):
                name = format_stem(index + 1)
                write_image(
                    images / sequence_path / f"{name}.png", frame if is_color else _to_gray(frame)
                )
                text = "".join(f"   {x:.7e}   {y:.7e}\n" for x, y in points.tolist())
                write_file(landmarks / sequence_path / f"{name}_landmarks.txt", text)
            if sequence_path == Path("S109/002"):
                write_file(
                    landmarks / sequence_path / f"{format_stem(0)}_landmarks.txt",
                    "   0.0   0.0\n" * 68,
                )
            if number == 1:
                write_file(images / sequence_path / ".DS_Store", "\0\0\0\1Bud1")
                write_file(images / subject / ".DS_Store", "\0\0\0\1Bud1")
            if label:
                code = list(CKPLUS_COUNTS).index(label) + 1
                name = format_stem(length - (number == 2))
                write_file(emotions / sequence_path / f"{name}_emotion.txt", f"   {code:.7e}\n")
            elif person % 2 == 0:
                (emotions / sequence_path).mkdir(parents=True, exist_ok=True)
            if label in BASIC:
                replica.samples.append(
                    ExpectedSample(images / sequence_path, subject, label, length, length - 1)
                )
            else:
                replica.left_out[images / sequence_path] = label or "unlabelled"
    return replica


OULU_LIGHTS = {"Strong": (1.0, 1.0), "Weak": (0.55, 1.3), "Dark": (0.22, 1.6)}
"""The brightness and noise of the visible camera under each light."""
_OULU_CORNERS = [(10, 21), (53, 21)]


def write_oulu(
    directory, *, seed=0, people=3, labels=DEFAULT_LABELS, cameras=("VL", "NI"),
    lights=tuple(OULU_LIGHTS), frames=7, cropped=False, blank=False,
):  # fmt: skip
    """Oulu-CASIA at 320 x 240, or its release of 64 x 64 crops. Samples are of every subset."""
    replica = create_replica(directory, seed)
    for person, camera, light, label in product(range(people), cameras, lights, labels):
        subject = f"P{person + 1:03d}"
        subset = f"PreProcess_Img/{camera}_Acropped" if cropped else f"OriginalImg/{camera}"
        path = replica.root / subset / light / subject / label.capitalize()
        brightness, noise = OULU_LIGHTS[light if camera == "VL" else "Strong"]
        take = render_recording(
            blank, seed, person, label, frames=frames, size=(320, 240),
            take=list(OULU_LIGHTS).index(light), brightness=brightness, noise=noise,
        )  # fmt: skip
        for index, (frame, points) in enumerate(zip(take.frames, take.landmarks, strict=True)):
            frame = frame if camera == "VL" else _to_near_infrared(frame)
            if cropped and not blank:
                frame = warp_image(frame, fit_similarity(points[[36, 45]], _OULU_CORNERS), (64, 64))
            prefix = "FirstF_" if cropped else ""
            write_image(path / f"{prefix}{index:03d}.jpeg", frame)
        if person == 0:
            write_file(path / "Thumbs.db", "thumbnails")
        facts = {"camera": camera, "light": light}
        replica.samples.append(ExpectedSample(path, subject, label, frames, frames - 1, facts))
    return replica


CREMAD_CODES = {
    "anger": "ANG", "disgust": "DIS", "fear": "FEA", "happiness": "HAP", "neutral": "NEU",
    "sadness": "SAD",
}  # fmt: skip


def write_cremad(
    directory, *, seed=0, people=3, labels=tuple(CREMAD_CODES), frames=10, size=(240, 180),
    lfs_stubs=0, blank=False,
):  # fmt: skip
    """CREMA-D (really 480 x 360). The first ``lfs_stubs`` samples are Git LFS pointers."""
    replica = create_replica(directory, seed)
    videos, votes = replica.root / "VideoFlash", []
    actors = [str(1001 + person) for person in range(people)]
    for (person, actor), label in product(enumerate(actors), labels):
        code = CREMAD_CODES[label]
        line = f"IEO_{code}_HI" if person % 2 and label != "neutral" else f"DFA_{code}_XX"
        path, stub = videos / f"{actor}_{line}.flv", len(replica.samples) < lfs_stubs
        if stub:
            write_file(path, LFS_POINTER)
        else:
            take = render_recording(
                blank, seed, person, label, frames=frames, size=size, shape="speech"
            )
            write_video(path, take.frames, "flv", rate=30)
        replica.samples.append(ExpectedSample(path, actor, label, frames, facts={"stub": stub}))
        vote = [code[0], "N", f"{code[0]}:N", code[0]][len(votes) % 4]
        votes.append({"": len(votes) + 1, "FileName": path.stem, "FaceVote": vote, "FaceLevel": 60})
    for name in ("1076_MTI_NEU_XX", "1076_MTI_SAD_XX", "1064_TIE_SAD_XX", "1064_IEO_DIS_MD"):
        write_file(videos / f"{name}.flv", "FLV")
        replica.left_out[videos / f"{name}.flv"] = "known to be bad"
    write_table(replica.root / "processedResults/summaryTable.csv", votes)
    demographics = [
        {
            "ActorID": actor,
            "Age": 25 + index,
            "Sex": ("Male", "Female")[index % 2],
            "Race": "Unknown",
        }
        for index, actor in enumerate(actors)
    ]
    write_table(replica.root / "VideoDemographics.csv", demographics)
    return replica


RAVDESS_CODES = ("neutral", "calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise")


def write_ravdess(
    directory,
    *,
    seed=0,
    people=3,
    labels=DEFAULT_LABELS,
    frames=10,
    size=(320, 180),
    song=False,
    blank=False,
):
    """RAVDESS (really 1280 x 720): each take with sound (01) and without (02).

    The samples name the first copy and give the other as the fact ``twin``; a reader keeps one.
    """
    replica = create_replica(directory, seed)
    channels = {1: "Speech", 2: "Song"} if song else {1: "Speech"}
    for actor, channel, label in product(range(1, people + 1), channels, labels):
        actor_directory = (
            replica.root / f"Video_{channels[channel]}_Actor_{actor:02d}/Actor_{actor:02d}"
        )
        name = f"{channel:02d}-{RAVDESS_CODES.index(label) + 1:02d}-01-01-01-{actor:02d}.mp4"
        take = render_recording(
            blank, seed, actor, label, frames=frames, size=size, shape="speech", take=channel
        )
        path, twin = actor_directory / f"01-{name}", actor_directory / f"02-{name}"
        for copy in (path, twin):
            encoder_options = {"preset": "ultrafast"}
            write_video(
                copy, take.frames, "libx264", rate=30, options=encoder_options, sound=copy == path
            )
        facts = {"twin": twin, "channel": channels[channel].lower()}
        replica.samples.append(ExpectedSample(path, f"{actor:02d}", label, frames, facts=facts))
    return replica


def write_london(directory, *, seed=0, people=6, size=(270, 270)):
    """The London Set (really 1350 x 1350): two stills a person, and points on the neutral one."""
    replica = create_replica(directory, seed)
    poses = {"neutral": "neutral_front/{}_03.jpg", "happiness": "smiling_front/{}_08.jpg"}
    subjects = [f"{person + 1:03d}" for person in range(people)]
    for (person, subject), label in product(enumerate(subjects), poses):
        take = render_recording(
            False, seed, person, label, frames=1, size=size, overlap=0, glasses=False
        )
        path = replica.root / poses[label].format(subject)
        write_image(path, take.frames[0])
        if label == "neutral":
            write_file(path.with_suffix(".tem"), format_webmorph_template(take.landmarks[0]))
        replica.samples.append(
            ExpectedSample(path, subject, label, facts={"points": take.landmarks[0]})
        )
    info = {"face_age": 30, "face_gender": "female", "face_eth": "white"}
    write_table(replica.root / "london_info.csv", [{"face_id": s} | info for s in subjects])
    return replica
