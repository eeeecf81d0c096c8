"""CREMA-D: actors speaking sentences with an emotion. The clips have no apex."""

from ferbench.core.declarations import Layout
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets.layouts.tree import VIDEO_PATTERN, Tree

_LABELS = {
    "ANG": "anger",
    "DIS": "disgust",
    "FEA": "fear",
    "HAP": "happiness",
    "NEU": "neutral",
    "SAD": "sadness",
}
_VOTES = {code[0]: label for code, label in _LABELS.items()}
# One distributed file name has the level X instead of XX.
_CLIP_FILE = (
    rf"(?P<stem>(?P<actor>\d{{4}})_(?P<sentence>[A-Z]{{3}})_(?P<emotion>{'|'.join(_LABELS)})"
    rf"_(?P<level>LO|MD|HI|XX?)){VIDEO_PATTERN}"
)
_LEVELS = {"LO": "low", "MD": "medium", "HI": "high"}
_FAULTY_STEMS = {"1076_MTI_NEU_XX", "1076_MTI_SAD_XX", "1064_TIE_SAD_XX", "1064_IEO_DIS_MD"}


def _read_cremad(tree: Tree) -> Sheet:
    sheet = Sheet("cremad", "cremad", [], people="cremad")
    demographic_columns = {name: name for name in ("age", "sex", "race")}
    actors = tree.read_metadata_table(
        "VideoDemographics.csv", "actorid", demographic_columns, sheet.notes
    )
    votes = tree.read_metadata_table(
        "summaryTable.csv", "filename", {"facevote": "vote"}, sheet.notes
    )
    clips = list(tree.find(_CLIP_FILE))
    flv_stems = {clip["stem"] for _, clip in clips if clip[0].lower().endswith(".flv")}
    for directory, clip in clips:
        stem, path = clip["stem"], f"{directory}/{clip[0]}"
        if stem in _FAULTY_STEMS:
            sheet.skipped.append(Skipped(stem, path, "known to be a faulty recording"))
            continue
        if stem in flv_stems and not path.lower().endswith(".flv"):
            sheet.skipped.append(Skipped(stem, path, f"duplicate of {stem}.flv"))
            continue
        level = _LEVELS.get(clip["level"].upper(), "unspecified")
        extra = {"sentence": clip["sentence"], "level": level} | actors.get(clip["actor"], {})
        if stem in votes:
            extra["face_vote"] = _VOTES.get(votes[stem]["vote"], "tied")
        source = Source(stem, path, "sequence", onset="0", apex="none")
        label = _LABELS[clip["emotion"].upper()]
        sheet.samples.append(Sample(source, clip["actor"], label, extra=extra))
    return sheet


CREMAD = Layout(
    "cremad",
    _read_cremad,
    _CLIP_FILE,
    example="VideoFlash/1001_DFA_ANG_XX.flv",
    aliases=["crema-d"],
)
