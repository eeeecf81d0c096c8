"""A citable methods paragraph, generated from what the study ran."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ferbench.core.text import format_count
from ferbench.report.formatting import RELATIVE_INTENSITY_NOTE, SPLIT_HALF_NOTE, join_words
from ferbench.report.html.sections import Section, get_excluded_samples
from ferbench.report.results import StudyResults

VARIANCE_INFLATION_NOTE = (
    "Under cross-validation, variances were doubled to allow for the overlap of the training sets."
)


def format_methods_paragraph(study: StudyResults, sections: Sequence[Section]) -> str:
    """Describe the datasets, methods and statistics of a study.

    Free-text dataset notes are omitted, because they can contain advice and local paths.

    Parameters
    ----------
    study : StudyResults
        The study.
    sections : Sequence[Section]
        Its sections.

    Returns
    -------
    str
        One paragraph; empty if there are no sections.
    """
    if not sections:
        return ""
    version = study.versions.get("ferbench", "")
    outcomes = [scored.outcome for section in sections for scored in section.entries]
    by_dataset = defaultdict(list)
    for section in sections:
        by_dataset[section.dataset.name].append(section)
    sentences = [
        f"We used ferbench {version}".strip() + f" with seed {study.config.get('seed', 0)}.",
        *(
            sentence
            for dataset_sections in by_dataset.values()
            for sentence in _describe_dataset(study, dataset_sections)
        ),
        *_describe_methods(study, sections),
    ]
    unit = "the subject as the unit"
    if not all(outcome.has_subjects for outcome in outcomes):
        unit += ", or the sample where subjects are unknown"
    sentences.append(
        "Accuracy is pooled over the folds. Its 95% intervals are Wilson intervals on an "
        f"effective sample size that takes {unit}."
    )
    if any(len(section.entries) > 1 for section in sections):
        sentences.append(
            "Each pair of methods was compared on the samples that both have, by a studentised "
            "permutation test over those units with the step-down max-T correction."
        )
    if any(outcome.cross_validated for outcome in outcomes):
        sentences.append(VARIANCE_INFLATION_NOTE)
    return " ".join(sentences)


def _describe_dataset(study: StudyResults, sections: Sequence[Section]) -> Iterator[str]:
    dataset = sections[0].dataset
    subjects, labels = ({row[key] for row in dataset.samples} for key in ("subject", "label"))
    subject_text = format_count(len(subjects), "subject") if any(subjects) else "unknown subjects"
    excluded_count = len(get_excluded_samples(dataset))
    kind = "synthetic dataset" if dataset.synthetic else "dataset"
    sentence = (
        f"The {kind} {study.get_display_name(dataset.name)} has "
        f"{format_count(len(dataset.samples), 'sample')} of {subject_text} in "
        f"{len(labels)} {'class' if len(labels) == 1 else 'classes'} ({join_words(sorted(labels))})"
    )
    if excluded_count:
        sentence += f", of which {excluded_count:,} could not be used by some or all methods"
    yield f"{sentence}."
    if dataset.shards:
        yield f"Its faces were {dataset.aligner_summary or f'aligned with {dataset.aligner}'}."
    if RELATIVE_INTENSITY_NOTE in dataset.notes:
        yield RELATIVE_INTENSITY_NOTE
    protocols = (section.first.run.protocol_summary or section.protocol for section in sections)
    yield f"It was evaluated with {'; and with '.join(dict.fromkeys(protocols))}."
    for section in sections:
        prefix = f"Under {section.protocol},"
        if leaked := max(scored.summary["leaked"] for scored in section.entries):
            yield f"{prefix} the scores include {format_count(leaked, 'leaked test sample')}."
        fallback_samples = {
            sample for scored in section.entries for sample in scored.run.details.get("guessed", ())
        }
        if fallback_samples:
            yield (
                f"{prefix} a method that lacked a test sample's features answered with the "
                f"commonest class; this touched {format_count(len(fallback_samples), 'sample')}."
            )
    nystroem_methods = {
        study.get_display_name(scored.run.method)
        for section in sections
        for scored in section.entries
        if any(fold.get("solver") == "nystroem" for fold in scored.run.details["folds"].values())
    }
    if nystroem_methods:
        yield f"On it, {join_words(sorted(nystroem_methods))} used the Nyström approximation."


def _describe_methods(study: StudyResults, sections: Sequence[Section]) -> Iterator[str]:
    runs = [scored.run for section in sections for scored in section.entries]
    trained = sorted({run.method for run in runs if not run.elsewhere})
    by_citation = defaultdict(list)
    for method in trained:
        by_citation[study.methods.get(method, {}).get("citation", "")].append(
            study.get_display_name(method)
        )
    families = [
        join_words(names) + (f" ({citation})" if citation else "")
        for citation, names in sorted(by_citation.items(), reverse=True)
    ]
    if trained:
        yield f"The {'method was' if len(trained) == 1 else 'methods were'} {'; '.join(families)}."
        yield (
            f"{'It' if len(trained) == 1 else 'Each'} was scaled, selected and tuned on its "
            "training folds alone."
        )
    if any(method.endswith("_halves") for method in trained):
        yield SPLIT_HALF_NOTE
    if external := sorted({study.get_display_name(run.method) for run in runs if run.elsewhere}):
        names = join_words(external)
        yield f"The predictions of {names} were made outside ferbench, which scored them."
