"""The visible descriptors of Wang et al. 2014."""

from dataclasses import replace

from ferbench.core.declarations import Descriptor

HEAD_MOTION = Descriptor(
    "head_motion",
    "ferbench.descriptors.head_motion:compute_head_motion",
    needs="motion",
    settings={"unit": "face"},
    landmarks=True,
)
HEAD_MOTION_PUBLISHED = replace(
    HEAD_MOTION, name="head_motion_published", settings={"unit": "pixels"}
)
APPEARANCE = Descriptor(
    "appearance", "ferbench.descriptors.appearance.describe:describe_appearance", landmarks=True
)
APPEARANCE_HALVES = Descriptor(
    "appearance_halves",
    "ferbench.models.appearance.halves:mark_by_halves",
    landmarks=True,
    derived_from="appearance",
)
