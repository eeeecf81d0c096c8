"""JAFFE and KDEF: posed photos whose file names encode the subject and the expression."""

from ferbench.core.declarations import Layout
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets import splits
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree

_LABELS = {"AN": "anger", "DI": "disgust", "FE": "fear", "AF": "fear", "HA": "happiness"}
_LABELS |= {"NE": "neutral", "SA": "sadness", "SU": "surprise"}
_LABEL = f"(?P<label>{'|'.join(_LABELS)})"
_JAFFE_FILE = rf"(?P<stem>(?P<subject>[A-Z]{{2}})\.{_LABEL}\d\.\d+){IMAGE_PATTERN}"
_KDEF_FILE = (
    rf"(?P<stem>(?P<series>[AB])(?P<subject>(?P<sex>[FM])\d\d)"
    rf"{_LABEL}(?P<angle>S|[FH][LR])){IMAGE_PATTERN}"
)


def _read_stills(tree: Tree, name: str, file_pattern: str, official_size: int) -> Sheet:
    sheet = Sheet(name, name, [], people=name)
    for directory, match in tree.find(file_pattern):
        fields = {key: text.upper() for key, text in match.groupdict().items()}
        source = Source(fields["stem"], f"{directory}/{match[0]}")
        if fields.get("angle", "S") != "S":
            sheet.skipped.append(Skipped(source.sample, source.path, "a turned head"))
            continue
        extra = {key: text for key, text in fields.items() if key in ("series", "sex")}
        sheet.samples.append(
            Sample(source, fields["subject"], _LABELS[fields["label"]], extra=extra)
        )
    splits.check_official_sizes(sheet, name.upper(), {"": official_size})
    return sheet


def _read_jaffe(tree: Tree) -> Sheet:
    sheet = _read_stills(tree, "jaffe", _JAFFE_FILE, 213)
    sheet.protocol = "loso"
    return sheet


def _read_kdef(tree: Tree) -> Sheet:
    """Series A and B show the same subjects, so the subject id omits the series."""
    return _read_stills(tree, "kdef", _KDEF_FILE, 980)


JAFFE = Layout("jaffe", _read_jaffe, _JAFFE_FILE, example="KA.AN1.39.tiff")
KDEF = Layout("kdef", _read_kdef, _KDEF_FILE, example="AF01/AF01ANS.JPG")
