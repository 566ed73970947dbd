"""Print a model's scores as text or as JSON."""

import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_MAX_CLASSES_IN_TABLE = 20
_MAX_LABEL_WIDTH = 24

#: The result of `QuClassiClassifier.report`, with the keys that the command adds.
Report = dict[str, Any]


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print(json.dumps(report, default=str))  # a label may be a date, for example
        return
    for heading, text in _format_summary(report).items():
        print(f"{heading:<19}{text}")
    if report["scored_rows"]:
        _print_confusion_matrix(report)


def _format_summary(report: Report) -> dict[str, str]:
    """Return the text of each line, by its heading."""
    lines = {}
    if "training_rows" in report:
        lines["Trained on"] = f"{report['training_rows']:,} rows in {report['seconds']:.1f} s"
    if report["scored_rows"]:
        lines |= _format_scores(report)
    else:
        lines["Accuracy"] = "not measured: no rows were held out"
    if "cross_validation" in report:
        lines["Cross-validated"] = _format_cross_validation(report["cross_validation"])
    if report["scored_rows"]:
        lines["Fewest shots"] = f"{_format_min_shots(report)}, to stay within half a point of exact"
    lines["Circuits"] = f"{report['circuits_per_prediction']:,} per prediction"
    lines["Encoding"] = report["encoding"]
    lines["Qubits"] = f"{report['qubits']:,}"
    lines["Parameters"] = f"{report['parameters']:,}"
    lines["States per class"] = f"{report['states_per_class']:,}"
    if "model" in report:
        lines["Saved to"] = report["model"]
    return lines


def _format_scores(report: Report) -> dict[str, str]:
    accuracy_heading = "Held-out accuracy" if report["held_out"] else "Accuracy"
    engine_suffix = "" if report["engine"] == "Native" else f" on {report['engine']}"
    return {
        accuracy_heading: f"{report['accuracy']:.2%} exact, on {report['scored_rows']:,} rows",
        "": (
            f"{report['accuracy_at_shots']:.2%} at {report['shots']:,} shots"
            f" of the {report['test']} test{engine_suffix}"
        ),
        "Majority baseline": f"{report['majority_baseline']:.2%} (the largest class)",
        "Balanced accuracy": (
            f"{report['balanced_accuracy']:.2%} exact,"
            f" {report['balanced_accuracy_at_shots']:.2%} at shots"
        ),
        "AUC": "needs two classes" if report["auc"] is None else f"{report['auc']:.4f}",
    }


def _format_cross_validation(scores: dict[str, Any]) -> str:
    accuracy = f"{scores['accuracy']:.2%} ± {scores['accuracy_deviation']:.2%}"
    balanced = f"{scores['balanced_accuracy']:.2%} ± {scores['balanced_accuracy_deviation']:.2%}"
    return f"{accuracy} over {scores['folds']} folds; balanced, {balanced}"


def _format_min_shots(report: Report) -> str:
    if not report["fewest_shots"]:
        return "over 7,000,000"
    return (
        f"{report['fewest_shots']:,} per circuit,"
        f" {report['fewest_shots_per_prediction']:,} per prediction"
    )


def _print_confusion_matrix(report: Report) -> None:
    classes = report["classes"]
    if len(classes) > _MAX_CLASSES_IN_TABLE:
        print(
            f"\nThe figures for each of the {len(classes):,} classes are in the output of --json."
        )
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("true \\ predicted")
    for label in classes:
        table.add_column(_format_label(label), justify="right")
    table.add_column("precision", justify="right")
    table.add_column("recall", justify="right")
    for index, label in enumerate(classes):
        counts = [str(count) for count in report["confusion_matrix"][index]]
        precision = _format_percentage(report["precision"][index])
        recall = _format_percentage(report["recall"][index])
        table.add_row(_format_label(label), *counts, precision, recall)
    # On a narrow terminal, rich would truncate the counts. With this width, long lines wrap.
    console = Console(width=(_MAX_LABEL_WIDTH + 4) * (len(classes) + 2))
    with console.capture() as capture:
        console.print(table)
    print(f"\nConfusion matrix (exact)\n{capture.get()}", end="")


def _format_percentage(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _format_label(label: object) -> Text:
    """Return literal text, in which neither markup nor terminal escape codes take effect."""
    name = str(label)
    text = Text(name if name.isprintable() else repr(name))
    text.truncate(_MAX_LABEL_WIDTH, overflow="ellipsis")
    return text
