"""The registry of declarations, and the selection of the methods that a dataset supports."""

import dataclasses
import importlib.metadata
import importlib.util
import pkgutil
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from ferbench.core.config import Config, Variant
from ferbench.core.declarations import Aligner, Descriptor, Layout, Method, Network, Part, Protocol
from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.core.sheet import Sheet, Source
from ferbench.core.training_limits import check_training_size
from ferbench.registry import builtin, plugins

_LAYOUT_PACKAGE = "ferbench.datasets.layouts"
ENTRY_POINTS = "ferbench.plugins"
EXTRAS = {
    "embedding": ("torch", "transformers"),
    "networks": ("torch", "safetensors"),
}
FROM_FILE = Descriptor("from_file", "ferbench.io.feature_files:read_feature_file")

_RESERVED_DIRECTORIES = (
    *("faces", "thermal", "features", "models", "raw", "landmarks", "signatures", "audit"),
    "paper_faces",
)
"""Directories in a dataset's results. A protocol's directory is their sibling."""
_INPUT_DESCRIPTIONS = {
    "face": "visible images",
    "motion": "sequences or pairs",
    "thermal": "thermal recordings",
}


def check_name(name: str, kind: str, used_names: Iterable[str] = ()) -> None:
    """Validate a name that becomes a directory name, possibly on a case-insensitive file system.

    Parameters
    ----------
    name : str
        The name to validate.
    kind : str
        What it names, for the error message.
    used_names : iterable of str
        Names that it must differ from, ignoring case.

    Raises
    ------
    FerbenchError
        If the name is malformed, is already used, or ends in a result file's suffix.
    """
    if not re.fullmatch(r"[^\W_][\w.+-]{0,79}", name):
        raise FerbenchError(
            f"'{name}' cannot name a {kind}: start with a letter or digit, and use at most 80 "
            "letters, digits and _ . + -"
        )
    if name.lower() in map(str.lower, used_names) or name.lower().endswith(
        (".tsv", ".html", ".h5", ".json")
    ):
        raise FerbenchError(f"The {kind} name '{name}' is taken: choose another.")


def has_input(source: Source, need: str) -> bool:
    """Return whether ``source`` has the input that ``need``, a `Descriptor.needs` value, names."""
    if need == "thermal":
        return bool(source.thermal_path)
    return source.kind in ("pair", "sequence") if need == "motion" else source.kind != "absent"


def _check_settings(
    descriptor_name: str, defaults: Mapping[str, Any], changes: Mapping[str, Any]
) -> None:
    for key in changes.keys() - defaults.keys():
        hint = format_suggestion(key, defaults) if defaults else "it has none"
        raise FerbenchError(f"The descriptor '{descriptor_name}' has no setting '{key}': {hint}")


@dataclasses.dataclass
class Entry:
    """A declaration, with its origin and the config's overrides."""

    item: Any
    """The declaration, with `changes` applied."""
    origin: str
    """The module name or file path that declares it."""
    base: str
    """Its name in `origin`."""
    changes: tuple[dict[str, Any], ...] = ()
    """The config's overrides. Unlike a plugin's values, they are always serializable."""

    @property
    def is_plugin(self) -> bool:
        """Whether it is declared outside ferbench."""
        return not self.origin.startswith("ferbench.")

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with ``changes`` applied and recorded; see `plugins.apply_changes`."""
        item = plugins.apply_changes(self.item, changes)
        return dataclasses.replace(self, item=item, changes=(*self.changes, changes))

    def reference(self) -> dict[str, Any]:
        """Return the serializable input of `plugins.restore_declaration`, for a job."""
        return {"origin": self.origin, "base": self.base, "changes": self.changes}


class Registry:
    """The declarations of a study, by type and name."""

    def __init__(self) -> None:
        self.entries: dict[type, dict[str, Entry]] = {
            kind: {} for kind in plugins.DECLARATION_TYPES
        }
        self.descriptors, self.methods = self.entries[Descriptor], self.entries[Method]
        self.parts: dict[str, Part] = {}
        self.plugins: list[str] = []
        self.extras: set[str] = set()
        """The extras that the config enables. Merely installing one changes no result."""
        self.available_extras = list_installed_extras()
        """The extras that are installed in the jobs' environment."""
        self._base_names: dict[str, str] = {}

    @classmethod
    def from_builtins(cls) -> Self:
        """Return a registry of the built-in declarations."""
        registry = cls()
        for package in (builtin, importlib.import_module(_LAYOUT_PACKAGE)):
            for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                registry._add_declarations(module.name)
        return registry

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Build a study's registry.

        Parameters
        ----------
        config : Config
            Supplies the plugin files, descriptor settings, feature files, variants and extras.

        Returns
        -------
        Registry
            The built-in declarations, those of installed and configured plugins, and those that the
            config derives from them.
        """
        registry = cls.from_builtins()
        registry.plugins = [*list_installed_plugins(), *(str(p.absolute()) for p in config.plugins)]
        for origin in registry.plugins:
            if Path(origin).is_absolute() and not origin.endswith(".py"):
                raise FerbenchError(f"The plugin {origin} is not a Python file.")
            if not registry._add_declarations(origin):
                raise FerbenchError(
                    f"{origin} assigns no Descriptor or Method to a top-level name, nor a Layout, "
                    "Aligner or Protocol."
                )
        for name, changes in config.descriptors.items():
            entry = registry._get_descriptor_entry(name)
            _check_settings(name, entry.item.settings, changes)
            registry.descriptors[entry.item.name] = entry.with_changes(settings=changes)
        for name in config.features:
            registry._add_features(name)
        for name, variant in config.variants.items():
            registry._add_variant(name, variant)
        for method in registry.methods.values():
            for name in (*method.item.descriptors, *method.item.optional):
                registry.descriptor(name)
        networks = [
            name for name, entry in registry.methods.items() if isinstance(entry.item, Network)
        ]
        for name in config.resources.keys() - networks:
            raise FerbenchError(
                f"resources names no network '{name}': {format_suggestion(name, networks)}"
            )
        required_extras = (registry.get_required_extra(name) for name in config.methods or ())
        registry.extras = {*config.extras, *filter(None, required_extras)}
        return registry

    @property
    def layouts(self) -> list[Layout]:
        return [entry.item for entry in self.entries[Layout].values()]

    def _add_declarations(self, origin: str) -> int:
        """Add the declarations of ``origin``, and return their count."""
        for item in (declarations := plugins.list_declarations(origin)):
            self._add_entry(Entry(item, origin, item.name))
        return len(declarations)

    def _add_entry(self, entry: Entry) -> None:
        name, kind = (
            entry.item.name,
            next(
                declaration_type
                for declaration_type in plugins.DECLARATION_TYPES
                if isinstance(entry.item, declaration_type)
            ),
        )
        used_names = [*self.entries[kind]]
        if kind is Protocol:
            used_names += _RESERVED_DIRECTORIES
        if kind in (Descriptor, Part):
            check_name(name, "descriptor", [*self.descriptors, *self.parts])
        else:
            check_name(name, kind.__name__.lower(), used_names)
        if kind is Part:
            self.parts[name] = entry.item
        else:
            self.entries[kind][name] = entry

    def _add_features(self, name: str) -> None:
        """Register a feature file as a descriptor, and a same-named method that classifies it."""
        self._add_entry(Entry(FROM_FILE, __name__, FROM_FILE.name).with_changes(name=name))
        metadata = {"summary": "Features from a file, with the RBF SVM.", "citation": ""}
        self._add_entry(
            self.methods["gabor"].with_changes(name=name, descriptors=[name], **metadata)
        )

    def _add_variant(self, name: str, variant: Variant) -> None:
        base = self.get_method(variant.base)
        input_names = [*base.item.descriptors, *base.item.optional]
        stores = {self.descriptor(input_name).name for input_name in input_names}
        renamed = {}
        for configured_name, changes in variant.descriptors.items():
            store = self.descriptor(configured_name).name
            if store not in stores:
                raise FerbenchError(
                    f"The variant '{name}' changes '{configured_name}', "
                    f"which {variant.base} does not use: "
                    + format_suggestion(configured_name, sorted(stores))
                )
            entry = self.descriptors[store]
            renamed[store] = f"{store}.{name}"
            _check_settings(store, entry.item.settings, changes)
            self._add_entry(entry.with_changes(name=renamed[store], settings=changes))
            for part in [part for part in self.parts.values() if part.descriptor == store]:
                renamed[part.name] = f"{part.name}.{name}"
                self.parts[renamed[part.name]] = dataclasses.replace(
                    part, name=renamed[part.name], descriptor=renamed[store]
                )
        self._base_names |= {new: self.get_base_name(old) for old, new in renamed.items()}
        self._add_entry(
            base.with_changes(
                name=name,
                descriptors=[
                    renamed.get(input_name, input_name) for input_name in base.item.descriptors
                ],
                optional=[renamed.get(input_name, input_name) for input_name in base.item.optional],
                settings=variant.settings,
                grid=variant.grid,
                fuses=[],
                summary=f"A variant of {variant.base}.",
                default=True,
            )
        )

    def _get_descriptor_entry(self, name: str) -> Entry:
        name = self.parts[name].descriptor if name in self.parts else name
        if name not in self.descriptors:
            known = [*self.descriptors, *self.parts]
            raise FerbenchError(f"Unknown descriptor '{name}': {format_suggestion(name, known)}")
        return self.descriptors[name]

    def descriptor(self, name: str) -> Descriptor:
        """Return the descriptor ``name``, or the parent descriptor if ``name`` is a part."""
        return self._get_descriptor_entry(name).item

    def get_base_name(self, name: str) -> str:
        """Return a descriptor's name before a variant renamed it, which estimators expect."""
        return self._base_names.get(name, name)

    def find(self, kind: type, name: str, extra_suggestions: Iterable[str] = ()) -> Entry:
        """Look up a declaration by name, ignoring case.

        Parameters
        ----------
        kind : type
            The declaration class, such as `Aligner`.
        name : str
            The declaration's name.
        extra_suggestions : iterable of str
            Additional valid names for the error message to suggest.

        Returns
        -------
        Entry

        Raises
        ------
        FerbenchError
            If there is no such declaration.
        """
        for entry_name, entry in self.entries[kind].items():
            if entry_name.lower() == name.strip().lower():
                return entry
        hint = format_suggestion(name, [*self.entries[kind], *extra_suggestions])
        raise FerbenchError(f"Unknown {kind.__name__.lower()} '{name}': {hint}")

    def get_method(self, name: str) -> Entry:
        """Return the entry of the method ``name``, ignoring case."""
        return self.find(Method, name)

    def find_unmet_requirement(
        self,
        names: Iterable[str],
        sheet: Sheet,
        aligner: Aligner,
        min_fraction: float = 0.5,
        is_requested: bool = False,
    ) -> str:
        """Return the reason why a dataset does not support some descriptors.

        Parameters
        ----------
        names : iterable of str
            Names of descriptors or parts.
        sheet : Sheet
            The dataset.
        aligner : Aligner
            The dataset's aligner.
        min_fraction : float
            The fraction of the samples that must have each descriptor's input.
        is_requested : bool
            Whether the config names the method, which enables `Aligner.landmarks_by`.

        Returns
        -------
        str
            The first unmet requirement, as "needs ...", or "" if there is none.
        """
        for descriptor in map(self.descriptor, names):
            if descriptor.function == FROM_FILE.function:
                continue
            available_count = sum(
                has_input(sample.source, descriptor.needs) for sample in sheet.samples
            )
            if available_count < min_fraction * len(sheet.samples):
                coverage = (
                    f", which only {available_count} of {len(sheet.samples)} samples have"
                    if available_count
                    else ""
                )
                return f"needs {_INPUT_DESCRIPTIONS[descriptor.needs]}{coverage}"
            if descriptor.landmarks and not (
                aligner.landmarks or (is_requested and aligner.landmarks_by)
            ):
                if aligner.landmarks_by:
                    return (
                        "needs landmarks, which are fitted to pre-cropped faces "
                        "if it is named in methods"
                    )
                return "needs an aligner that finds landmarks"
            if reason := self._find_unavailable_extra(descriptor):
                return reason
        return ""

    def _find_unavailable_extra(self, item: Descriptor | Network) -> str:
        if item.extra and item.extra not in self.extras:
            return f"needs an optional extra: set extras={item.extra}"
        return "" if item.extra in self.available_extras else find_missing_extra(item)

    def get_required_extra(self, method: str) -> str:
        """Return the name of the optional extra that ``method`` requires, or ""."""
        if isinstance(item := self.get_method(method).item, Network):
            return item.extra
        extras = (self.descriptor(name).extra for name in item.descriptors)
        return next(filter(None, extras), "")

    def select_methods(
        self, sheet: Sheet, aligner: Aligner, requested: Iterable[str] | None = None
    ) -> tuple[list[str], dict[str, str]]:
        """Select the methods that a dataset supports.

        Parameters
        ----------
        sheet : Sheet
            The dataset.
        aligner : Aligner
            The dataset's aligner.
        requested : iterable of str or None
            The names of the candidate methods. None selects the default methods.

        Returns
        -------
        supported : list of str
            The candidates that can run.
        reasons : dict of str to str
            For each other candidate, the reason why it cannot.
        """
        defaults = (name for name, entry in self.methods.items() if entry.item.default)
        names = [
            self.get_method(name).item.name
            for name in (defaults if requested is None else requested)
        ]
        if aligner.needs == "landmarks" and not any(
            sample.source.landmarks for sample in sheet.samples
        ):
            reason = f"needs a landmarks column, as the aligner is '{aligner.name}'"
            return [], dict.fromkeys(names, reason)
        reasons = {
            name: self.find_unmet_requirement(
                self.get_method(name).item.descriptors, sheet, aligner, is_requested=bool(requested)
            )
            for name in names
        }
        training_count = sum(sample.split != "test" for sample in sheet.samples)
        for name in (name for name in names if not reasons[name]):
            if isinstance(network := self.methods[name].item, Network):
                reasons[name] = self._find_unavailable_extra(network)
            try:
                is_cross_validated = training_count == len(sheet.samples)
                check_training_size(
                    self.methods[name].item,
                    int(training_count * (0.9 if is_cross_validated else 1)),
                )
            except FerbenchError as error:
                reasons[name] = str(error).removeprefix(f"'{name}'").strip(", ")
        supported = [name for name, reason in reasons.items() if not reason]
        return supported, {name: reason for name, reason in reasons.items() if reason}


def list_installed_plugins() -> list[str]:
    """Return the sorted names of the modules that have a ``ferbench.plugins`` entry point."""
    return sorted(
        {entry_point.module for entry_point in importlib.metadata.entry_points(group=ENTRY_POINTS)}
    )


def find_missing_extra(item: Descriptor | Network) -> str:
    """Return a "needs ..." message if ``item`` requires an extra that is not installed, or ""."""
    if item.extra and item.extra not in list_installed_extras():
        return f"needs the optional extra '{item.extra}', which is not installed"
    return ""


def list_installed_extras() -> list[str]:
    """Return the names in `EXTRAS` whose modules are all installed."""
    return [name for name, modules in EXTRAS.items() if all(map(importlib.util.find_spec, modules))]
