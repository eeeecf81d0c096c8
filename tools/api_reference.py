"""The manual's API reference, rendered from the signatures and docstrings in the source."""

import ast
import inspect
import itertools
import pkgutil
import re
import textwrap
from collections.abc import Iterator

INTRODUCTION = """\
# API reference

The Python names that the manual shows. They are stable; any other import path may change in a
release. `make docs` generates this page from the docstrings."""

SECTIONS = {
    "Declarations": [
        f"ferbench:{name}"
        for name in ("Descriptor", "Part", "Method", "Network", "Layout", "Aligner", "Protocol")
    ],
    "Samples and errors": [
        f"ferbench:{name}" for name in ("Sheet", "Sample", "Source", "FerbenchError", "SampleError")
    ],
    "Prediction": [
        "ferbench.predictor:Model",
        "ferbench.evaluation.fold_model:load_fold_model",
        "ferbench.timeline.drawing:draw_timeline",
    ],
    "Alignment": [
        "ferbench.faces.align:make_aligner",
        "ferbench.faces.align:align_frames",
        "ferbench.faces.aligners.landmarker:Fit",
        "ferbench.faces.cascade:CascadeAligner",
        "ferbench.io.store:read_shard",
    ],
    "Descriptors and models": [
        "ferbench.descriptors:gabor_histogram",
        "ferbench.descriptors:lbp_top",
        "ferbench.descriptors:motion_lbp",
        "ferbench.descriptors.gabor:fusion_images",
        "ferbench.descriptors.thermal:feature_cells",
        "ferbench.models.appearance:AppearanceModel",
        "ferbench.models.calibration:fit_sharpness",
    ],
    "Metrics": [
        f"ferbench.metrics:{name}"
        for name in ("confusion_matrix", "accuracy", "uar", "macro_f1", "kappa", "discrepancy")
    ],
    "Other": ["ferbench.datasets.simulator.render:sequence", "ferbench.assets:asset"],
}


def _render_docstring(docstring: str) -> str:
    """Convert each NumPy-style section to a bold title and a list."""
    description, *sections = re.split(r"^(\w+)\n-+\n", docstring.replace("``", "`"), flags=re.M)
    parts = [description.strip()]
    for title, body in itertools.batched(sections, 2, strict=True):
        entries = re.findall(r"^(\S.*)((?:\n +.*)*)", body, flags=re.M)
        items = [f"- `{name}` {' '.join(text.split())}".rstrip() for name, text in entries]
        parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(filter(None, parts))


def _render_fields(node: ast.ClassDef) -> Iterator[str]:
    for statement, following in itertools.zip_longest(node.body, node.body[1:]):
        if isinstance(statement, ast.AnnAssign) and not ast.unparse(statement).startswith("_"):
            text = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
            description = " ".join(text.replace("``", "`").split())
            yield f"- `{ast.unparse(statement)}` {description}".rstrip()


def _format_signature(name: str, node: ast.FunctionDef) -> str:
    arguments = re.sub(r"^self(, )?", "", ast.unparse(node.args))
    returns = ast.unparse(node.returns) if node.returns and node.name != "__init__" else ""
    signature = f"{name}({arguments}) -> {returns}" if returns else f"{name}({arguments})"
    return f"```python\n{textwrap.fill(signature, 100, subsequent_indent='    ')}\n```"


def _render_object(reference: str) -> Iterator[str]:
    node = ast.parse(inspect.getsource(pkgutil.resolve_name(reference))).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    yield f"### `{reference.replace(':', '.')}`"
    methods = {child.name: child for child in node.body if isinstance(child, ast.FunctionDef)}
    if isinstance(node, ast.FunctionDef):
        yield _format_signature(node.name, node)
    elif "__init__" in methods:
        yield _format_signature(node.name, methods["__init__"])
    yield _render_docstring(ast.get_docstring(node) or "")
    if isinstance(node, ast.ClassDef):
        yield "\n".join(_render_fields(node))
        for name, method in methods.items():
            if not (name.startswith("_") or method.decorator_list):
                yield _format_signature(f"{node.name}.{name}", method)
                yield _render_docstring(ast.get_docstring(method) or "")


def render_api_reference() -> str:
    """Return the Markdown text of ``docs/api.md``."""
    parts = [INTRODUCTION]
    for title, references in SECTIONS.items():
        parts.append(f"## {title}")
        for reference in references:
            parts += _render_object(reference)
    return "\n\n".join(filter(None, parts)) + "\n"
