"""RAVDESS: speech and song. Each recording is distributed twice, with and without audio."""

from ferbench.core.declarations import Layout
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets.layouts.tree import VIDEO_PATTERN, Tree

_CLIP_FILE = (
    r"(?P<modality>0[12])-(?P<take>0(?P<channel>[12])-0(?P<emotion>[1-8])-0(?P<intensity>[12])"
    rf"-(?P<statement>\d\d)-\d\d-(?P<actor>\d\d)){VIDEO_PATTERN}"
)
_LABELS = ("neutral", "calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise")


def _read_ravdess(tree: Tree) -> Sheet:
    sheet = Sheet("ravdess", "ravdess", [], people="ravdess")
    seen_ids = set()
    for directory, clip in sorted(tree.find(_CLIP_FILE), key=lambda entry: entry[1]["modality"]):
        sample_id, path = clip["take"], f"{directory}/{clip[0]}"
        if sample_id in seen_ids:
            reason = f"duplicate of {sample_id}"
            sheet.skipped.append(Skipped(f"{clip['modality']}-{sample_id}", path, reason))
            continue
        seen_ids.add(sample_id)
        extra = {
            "channel": "speech" if clip["channel"] == "1" else "song",
            "intensity": "normal" if clip["intensity"] == "1" else "strong",
            "statement": clip["statement"],
            "sex": "male" if int(clip["actor"]) % 2 else "female",
        }
        source = Source(sample_id, path, "sequence", onset="0", apex="none")
        label = _LABELS[int(clip["emotion"]) - 1]
        sheet.samples.append(Sample(source, clip["actor"], label, extra=extra))
    return sheet


RAVDESS = Layout("ravdess", _read_ravdess, _CLIP_FILE, example="Actor_12/02-01-06-01-02-01-12.mp4")
