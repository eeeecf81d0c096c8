"""Reading external predictions and validating them against a dataset and its folds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ferbench.core.errors import FerbenchError
from ferbench.core.text import format_count
from ferbench.datasets.labels import find_abbreviations
from ferbench.evaluation.prediction_files import (
    get_class_key,
    get_top_class,
    normalize_row,
    parse_class_scores,
    read_predictions,
)
from ferbench.io.tables import raise_if_problems

_CLASS_COLUMNS = ("label", "predicted")


class ExternalPrediction(NamedTuple):
    """One row of a prediction file."""

    sample: str
    location: str
    """File and row number, for error messages."""
    fold: str
    """The fold according to the user's files; empty if they specify none."""
    label: str
    predicted: str
    """Empty if the method made no prediction."""
    scores: dict[str, float]


@dataclass
class PredictionValidator:
    """Reads a method's prediction files and validates them against a dataset."""

    title: str
    labels: Mapping[str, str]
    """The true label of every sample of the dataset, by id."""
    classes: Sequence[str]
    passed_over: Collection[str]
    """Ids that the dataset's reader skipped, such as those of other classes."""
    optional: Collection[str]
    """Samples that need no row, as they have no face to export."""
    max_excluded: float

    def read(self, files: Sequence[Path], method: str) -> list[ExternalPrediction]:
        """Read prediction files and validate their samples, labels and scores.

        Parameters
        ----------
        files
            If there are several, a file without a fold column counts as one fold.
        method
            Selects the rows of a file that holds several methods.

        Returns
        -------
        list of ExternalPrediction
            The rows for the dataset's samples.
        """
        predictions = [
            prediction
            for file in files
            for prediction in self._read_file(
                file, method, f"the file {file}" if len(files) > 1 else ""
            )
        ]
        self._raise_problems(self._iter_sample_problems(predictions))
        return [prediction for prediction in predictions if prediction.sample in self.labels]

    def _read_file(self, file: Path, method: str, default_fold: str) -> list[ExternalPrediction]:
        problems: list[str] = []
        table, columns = read_predictions(file, "sample", problems)
        if len(methods := {row.get(columns.get("method", ""), "") for row in table}) > 1:
            table = [row for row in table if row[columns["method"]].lower() == method.lower()]
            if not table:
                raise_if_problems(
                    file, [f"none of its methods ({', '.join(sorted(methods))}) is '{method}'"]
                )
        rows, scores = (
            [normalize_row(row, columns) for row in table],
            parse_class_scores(table, problems),
        )
        scored_classes = max(scores, key=len)
        used_classes = {get_class_key(row[column]) for row in rows for column in _CLASS_COLUMNS}
        class_names = {get_class_key(name): name for name in self.classes}
        codes = find_abbreviations({*class_names, *used_classes, *scored_classes})
        class_names = {
            code: class_names[name] for code, name in codes.items() if name in class_names
        } | class_names
        if scored_classes and sorted(class_names.get(key, key) for key in scored_classes) != sorted(
            self.classes
        ):
            problems.append(
                f"it has scores for {', '.join(scored_classes)}, but the classes are "
                f"{', '.join(self.classes)}; give one column score_<class> for each"
            )
        predictions = []
        for row, cells, row_scores in zip(table, rows, scores, strict=True):
            label, predicted = (
                class_names.get(get_class_key(cells[field]), cells[field])
                for field in _CLASS_COLUMNS
            )
            row_scores = {class_names.get(key, key): score for key, score in row_scores.items()}
            missing: list[str] = [
                field for field in ("sample", "fold") if field in columns and not cells[field]
            ]
            if scored_classes and predicted and not row_scores and not problems:
                missing.append("scores")
            problems += [f"row {row.number} has no {column}" for column in missing]
            location, row_fold = f"{file}, row {row.number}", f"fold {cells['fold']}"
            row_fold = row_fold if cells["fold"] else default_fold
            predictions.append(
                ExternalPrediction(
                    cells["sample"],
                    location,
                    row_fold,
                    label,
                    predicted or get_top_class(row_scores),
                    row_scores,
                )
            )
        raise_if_problems(file, problems)
        return predictions

    def _iter_sample_problems(self, predictions: Sequence[ExternalPrediction]) -> Iterator[str]:
        skipped = set(self.passed_over)
        known = [prediction for prediction in predictions if prediction.sample in self.labels]
        if invalid := [
            entry
            for entry in predictions
            if not (entry.sample in self.labels or entry.sample in skipped)
        ]:
            absent = self.labels.keys() - {prediction.sample for prediction in known}
            yield (
                f"Unknown samples: {_describe_rows(invalid)}. The dataset's ids are like "
                f"'{min(absent or self.labels)}'; samples.tsv lists them."
            )
        first = {prediction.sample: prediction for prediction in reversed(known)}
        if invalid := [
            prediction for prediction in known if prediction is not first[prediction.sample]
        ]:
            yield (
                f"Repeated samples: {_describe_rows(invalid)}, which is also in "
                f"{first[invalid[0].sample].location}. Give each fold's test samples only, and "
                "none that it trained on."
            )
        evaluated = [entry for entry in known if self.labels[entry.sample] in self.classes]
        if invalid := [
            entry for entry in evaluated if entry.label and entry.label != self.labels[entry.sample]
        ]:
            yield (
                f"Other labels: {_describe_rows(invalid)}, which is '{invalid[0].label}' there and "
                f"'{self.labels[invalid[0].sample]}' in the dataset."
            )
        if invalid := [
            entry for entry in evaluated if entry.predicted and entry.predicted not in self.classes
        ]:
            yield (
                f"Unknown classes: {_describe_rows(invalid)}, which is predicted as "
                f"'{invalid[0].predicted}'. Write the names {', '.join(self.classes)}."
            )
        scored = [prediction for prediction in known if prediction.scores]
        invalid = [
            entry
            for entry in scored
            if entry.scores.get(entry.predicted, 1) < max(entry.scores.values())
        ]
        if 2 * len(invalid) > len(scored):
            yield (
                f"Scores that favour another class than 'predicted': {_describe_rows(invalid)}. "
                "Are the score columns named in the right order?"
            )
        if 0 < len(scored) < sum(bool(prediction.predicted) for prediction in known):
            yield "Some files have scores and others have none. Give them in all, or in none."

    def check_split(
        self, predictions: Sequence[ExternalPrediction], split: Mapping[str, Any]
    ) -> None:
        """Validate `predictions` against `split`, the output of the rule ``split``."""
        folds = {row["sample"]: row["fold"] for row in split["tested"]}
        self.check(predictions, folds, {row[0] for row in split["test"]} & folds.keys())

    def check(
        self,
        predictions: Sequence[ExternalPrediction],
        folds: Mapping[str, str],
        required: Collection[str],
        folds_are_final: bool = True,
    ) -> None:
        """Raise `FerbenchError` unless the predictions cover the test samples in the right folds.

        Parameters
        ----------
        predictions
            From `read`.
        folds
            The fold of each test sample, by id.
        required
            Ids that need a row, unless they are in `optional`.
        folds_are_final
            False if the leak audit may still reassign samples. Folds are then not compared.
        """
        self._raise_problems(
            self._iter_fold_problems(
                predictions, folds, {*required} - {*self.optional}, folds_are_final
            )
        )

    def _iter_fold_problems(
        self,
        predictions: Sequence[ExternalPrediction],
        folds: Mapping[str, str],
        required: set[str],
        folds_are_final: bool,
    ) -> Iterator[str]:
        if invalid := [prediction for prediction in predictions if prediction.sample not in folds]:
            yield (
                f"Training samples, or others that no fold tests: {_describe_rows(invalid)}. "
                "Give the test samples only."
            )
        if missing := sorted(required - {prediction.sample for prediction in predictions}):
            missing_folds = {folds[sample] for sample in missing}
            fold_note = (
                f", all in fold {missing_folds.pop()}"
                if folds_are_final and len(missing_folds) == 1
                else ""
            )
            yield (
                f"Missing samples: {len(missing):,} of {len(required):,}{fold_note}, such as "
                f"'{missing[0]}'. A sample that the method cannot classify needs a row with an "
                "empty prediction."
            )
        tested = [prediction for prediction in predictions if prediction.sample in folds]
        invalid = [entry for entry in tested if entry.sample in required and not entry.predicted]
        if len(invalid) > self.max_excluded * len(required):
            yield (
                f"Empty predictions: {_describe_rows(invalid)}, and max_excluded allows "
                f"{self.max_excluded:.0%} of {len(required):,}."
            )
        if folds_are_final and (mismatch := _describe_fold_mismatch(tested, folds)):
            yield (
                f"Other folds: {mismatch} Train on the folds of `ferbench export`, or put yours in "
                "the manifest's column 'fold' and use the protocol given."
            )

    def _raise_problems(self, problems: Iterator[str]) -> None:
        if messages := [*problems]:
            raise FerbenchError("\n  ".join([f"{self.title} are invalid:", *messages]))


def _describe_rows(predictions: Sequence[ExternalPrediction]) -> str:
    first = predictions[0]
    return f"{format_count(len(predictions), 'row')}, such as '{first.sample}' ({first.location})"


def _describe_fold_mismatch(
    predictions: Sequence[ExternalPrediction], folds: Mapping[str, str]
) -> str:
    """Describe two samples that the files and `folds` partition differently, or return ``""``.

    Only the partition is compared, not the folds' names.
    """
    first_by_file_fold: dict[str, ExternalPrediction] = {}
    first_by_protocol_fold: dict[str, ExternalPrediction] = {}
    predictions = [prediction for prediction in predictions if prediction.fold]
    file_folds = {prediction.fold for prediction in predictions}
    counts = f"the files have {len(file_folds)} and the protocol has {len(set(folds.values()))}."
    for prediction in predictions:
        same_file_fold = first_by_file_fold.setdefault(prediction.fold, prediction)
        if folds[same_file_fold.sample] != folds[prediction.sample]:
            return (
                f"{counts} '{same_file_fold.sample}' and '{prediction.sample}' are both in "
                f"{prediction.fold}, but the protocol tests them in folds "
                f"{folds[same_file_fold.sample]} and {folds[prediction.sample]}."
            )
        same_protocol_fold = first_by_protocol_fold.setdefault(folds[prediction.sample], prediction)
        if same_protocol_fold.fold != prediction.fold:
            return (
                f"{counts} '{same_protocol_fold.sample}' is in {same_protocol_fold.fold} and "
                f"'{prediction.sample}' in {prediction.fold}, but the protocol tests them together."
            )
    return ""
