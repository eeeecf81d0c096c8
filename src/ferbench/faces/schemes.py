"""Landmark schemes: the index order of each landmark set, and its named points.

Left and right refer to the image, not to the subject. Every scheme defines these names:

    left_eye, right_eye                  the eye's contour
    left_pupil, right_pupil              where the pupil is when looking ahead
    left_outer, left_inner, right_inner, right_outer        the eye corners
    left_brow, right_brow, nose_tip, chin
    left_mouth, right_mouth              the mouth corners
    upper_lip, lower_lip                 the middle of each lip's inner edge
    left_lips, right_lips                the lips' outer contour
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

EYE_CORNERS = ("left_outer", "left_inner", "right_inner", "right_outer")
PUPILS = ("left_pupil", "right_pupil")
EVALUATION_POINTS = (*PUPILS, *EYE_CORNERS, "left_mouth", "right_mouth")
"""The points over which landmark error is measured, within a scheme or between two."""


@dataclass(frozen=True)
class Scheme:
    """A landmark set's index order, named points and left-right symmetry."""

    name: str
    groups: Mapping[str, Sequence[int]]
    """For each name, the landmarks whose mean is that point."""
    appearance: Sequence[int]
    """About 61 landmarks from the jaw to the brows, closed under `mirror`."""
    mirror: Sequence[int]
    """Permutation such that ``flipped[mirror]`` restores this order for a flipped face."""

    @property
    def size(self) -> int:
        """Number of landmarks."""
        return len(self.mirror)

    @property
    def expressive(self) -> list[int]:
        """Indices of the landmarks that a crop must contain: brows, nose tip and lips."""
        names = ("left_brow", "right_brow", "nose_tip", "left_lips", "right_lips")
        return [index for name in names for index in self.groups[name]]

    def point(self, landmarks: np.ndarray, name: str) -> np.ndarray:
        """Return the point `name`, (..., 2), of `landmarks` of shape (..., size, 2 or 3)."""
        group = self.groups[name]
        return landmarks.take(group, axis=-2)[..., :2].sum(axis=-2) / len(group)

    def points(self, landmarks: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Compute named points, each as the mean of its group of landmarks.

        Parameters
        ----------
        landmarks : ndarray of shape (..., size, 2 or 3)
            Depth is ignored.
        names : Sequence[str]
            Keys of `groups`.

        Returns
        -------
        ndarray of shape (..., len(names), 2)
        """
        return np.stack([self.point(landmarks, name) for name in names], axis=-2)

    def get_pupil_distance(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the pupil distance, (...), of `landmarks` of shape (..., size, 2 or 3)."""
        left, right = (self.point(landmarks, name) for name in PUPILS)
        return np.linalg.norm(right - left, axis=-1)


def _build_scheme(
    name: str,
    size: int,
    mirror_pairs: Iterable[tuple[int, int]],
    left: Mapping[str, Sequence[int]],
    midline: Mapping[str, Sequence[int]],
    appearance: Sequence[int],
) -> Scheme:
    """Build a scheme from its mirror pairs, its left-side groups and its midline groups."""
    mirror = list(range(size))
    for first, second in mirror_pairs:
        mirror[first], mirror[second] = second, first
    groups = {key: list(group) for key, group in midline.items()}
    for key, group in left.items():
        groups[f"left_{key}"] = list(group)
        groups[f"right_{key}"] = [mirror[index] for index in group]
    both_sides = sorted({*appearance, *(mirror[index] for index in appearance)})
    return Scheme(name, groups, both_sides, mirror)


def _parse_indices(text: str) -> list[int]:
    return [int(word) for word in text.split()]


def _parse_index_pairs(text: str) -> list[tuple[int, int]]:
    numbers = _parse_indices(text.replace(":", " "))
    return list(zip(numbers[::2], numbers[1::2], strict=True))


_MESH_MIDLINE = {0, 1, 2, 4, 5, 6, *range(8, 20), 94, 151, 152, 164, 168, 175, 195, 197, 199, 200}

# The mesh has no pupil landmark, and its corners are offset from manually annotated ones. These
# pupil and corner groups are those whose means are closest to the ground truth on every second
# subject of the London set. benchmarks/quality_alignment.py evaluates them on the other subjects.
MESH = _build_scheme(
    "mesh468",
    468,
    zip(sorted(set(range(248)) - _MESH_MIDLINE), range(248, 468), strict=True),
    left={
        "eye": _parse_indices("33 246 161 160 159 158 157 173 133 155 154 153 145 144 163 7"),
        "pupil": [155, 159, 161],
        "outer": [7, 33, 246],
        "inner": [133, 243],
        "brow": [70, 63, 105, 66, 107],
        "mouth": [57, 62, 76],
        "lips": [0, 39, 61, 91, 84, 17],
    },
    midline={"nose_tip": [1], "chin": [152], "upper_lip": [13], "lower_lip": [14]},
    appearance=_parse_indices(
        "234 132 172 136 149 148 152  70 63 105 66 107  33 160 158 133 153 144  168 1 2 129 98"
        "  61 40 37 0 91 84 17 81 13 178 14"
    ),
)

IBUG = _build_scheme(
    "ibug68",
    68,
    _parse_index_pairs(
        "0:16 1:15 2:14 3:13 4:12 5:11 6:10 7:9 17:26 18:25 19:24 20:23 21:22 31:35 32:34 36:45 "
        "37:44 38:43 39:42 40:47 41:46 48:54 49:53 50:52 55:59 56:58 60:64 61:63 65:67"
    ),
    left={
        "eye": range(36, 42),
        "pupil": [37, 38, 40, 41],
        "outer": [36],
        "inner": [39],
        "brow": range(17, 22),
        "mouth": [48],
        "lips": [51, 50, 49, 48, 59, 58, 57],
    },
    midline={"nose_tip": [30], "chin": [8], "upper_lip": [62], "lower_lip": [66]},
    appearance=[index for index in range(68) if index not in (1, 15, 3, 13, 28, 60, 64)],
)

WEBMORPH = _build_scheme(
    "webmorph189",
    189,
    _parse_index_pairs(
        "0:1 2:10 3:17 4:16 5:15 6:14 7:13 8:12 9:11 18:27 19:26 20:25 21:24 22:23 28:33 29:32 "
        "30:31 34:43 35:42 36:41 37:40 38:39 44:49 45:48 46:47 50:56 51:57 52:58 53:59 54:60 "
        "61:66 62:67 63:68 64:69 65:70 71:82 72:81 73:80 74:79 75:78 76:77 83:86 84:85 87:93 "
        "88:92 89:91 94:98 95:97 99:103 100:102 104:108 105:107 109:112 110:113 111:114 115:120 "
        "116:121 117:122 118:123 119:124 125:133 126:132 127:131 128:130 134:144 135:143 136:142 "
        "137:141 138:140 145:157 146:156 147:155 148:154 149:153 150:152 158:161 159:162 160:163 "
        "164:167 165:168 166:169 170:172 171:173 176:178 179:182 180:181 183:184 185:187 186:188"
    ),
    left={
        "eye": [18, 19, 20, 21, 22, 30, 29, 28],
        "pupil": [0],
        "outer": [18],
        "inner": [22],
        "brow": range(71, 77),
        "mouth": [87],
        "lips": [90, 89, 88, 87, 104, 105, 106],
    },
    # No landmark is on the nose tip: it is midway between the nose's lower sides and its base.
    midline={"nose_tip": [54, 60, 55, 55], "chin": [129], "upper_lip": [96], "lower_lip": [101]},
    appearance=_parse_indices(
        "109 110 111 125 126 127 128 129  71 72 74 76  18 19 21 22 28 30  51 54 62 64 55"
        "  87 88 89 90 104 105 106 94 96 99 101"
    ),
)

NONE = Scheme("none", {}, [], [])
"""The empty scheme of pre-cropped faces, which have no landmarks."""

SCHEMES = {scheme.name: scheme for scheme in (MESH, IBUG, WEBMORPH, NONE)}
SCHEMES_BY_SIZE = {scheme.size: scheme for scheme in (MESH, IBUG, WEBMORPH)}
