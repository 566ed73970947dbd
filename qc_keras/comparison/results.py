"""The result of a comparison: its scores, their statistics, and their text formats."""

import csv
import dataclasses
import io
import json
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from qc_keras.data.writing import escape_csv_formula
from qc_keras.utils.formatting import format_table

#: The metrics of one model on one fold, by name.
FoldScores = dict[str, float]

_AVERAGED_METRICS = (
    "accuracy",
    "balanced_accuracy",
    "accuracy_at_shots",
    "parameters",
    "qubits",
    "circuits",
    "seconds",
)
_HEADER = (
    "Model",
    "Accuracy",
    "p",
    "Balanced",
    "At shots",
    "Parameters",
    "Qubits",
    "Circuits",
    "Fit, s",
)
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # After a line break, LaTeX would parse these as its options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`, which prints as a table. `scores` has each model's folds."""

    title: str
    rows: int
    folds: int
    repeats: int
    shots: int
    majority_baseline: float
    scores: dict[str, list[FoldScores]]

    def summary(self) -> list[dict[str, Any]]:
        """Compute each model's means, a 95% interval, and a paired test against the first model.

        Folds share training rows, so both use the corrected variance of Nadeau and Bengio (2003).

        Returns:
            One dict for each model, with accuracies as fractions.
        """
        reference_name = next(iter(self.scores))
        reference_accuracies = self._get_metric(reference_name, "accuracy")
        t_distribution = stats.t(len(reference_accuracies) - 1)
        summaries = []
        for name, fold_scores in self.scores.items():
            summary: dict[str, Any] = {"model": name}
            for metric in _AVERAGED_METRICS:
                has_metric = metric in fold_scores[0]
                summary[metric] = self._get_metric(name, metric).mean() if has_metric else None
            accuracies = self._get_metric(name, "accuracy")
            differences = accuracies - reference_accuracies
            standard_error = self._compute_standard_error(accuracies)
            difference_error = max(self._compute_standard_error(differences), 1e-12)
            p_value = 2 * t_distribution.sf(abs(differences.mean()) / difference_error)
            summary["deviation"] = accuracies.std(ddof=1)
            summary["half_interval"] = t_distribution.ppf(0.975) * standard_error
            summary["difference"] = differences.mean()
            summary["p_value"] = None if name == reference_name else p_value
            summaries.append(summary)
        return summaries

    def _get_metric(self, model_name: str, metric: str) -> np.ndarray:
        return np.array([fold_scores[metric] for fold_scores in self.scores[model_name]])

    def _compute_standard_error(self, values: np.ndarray) -> float:
        return math.sqrt(values.var(ddof=1) * (1 / len(values) + 1 / (self.folds - 1)))

    @property
    def caption(self) -> str:
        title = _replace_unprintable(self.title) or "The data"
        repetition = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        return (
            f"{title}: {self.rows:,} rows in {self.folds} stratified folds{repetition}."
            " Accuracy in percent with its 95% interval; the largest class has"
            f" {100 * self.majority_baseline:.1f}. p is from a corrected paired t-test against the"
            f" first row. Quantum models are simulated, with {self.shots:,} shots per circuit."
        )

    def _format_cells(self) -> list[list[str]]:
        """Format the header, and then one row for each model."""
        return [list(_HEADER), *map(_format_summary, self.summary())]

    def __repr__(self) -> str:
        lines = format_table(self._format_cells())
        return "\n".join([*lines, "", textwrap.fill(self.caption, len(lines[0]))])

    def to_json(self) -> str:
        """Serialize every fold's scores, and the summary.

        Returns:
            JSON text.
        """
        return json.dumps(dataclasses.asdict(self) | {"summary": self.summary()})

    def to_csv(self) -> str:
        """Serialize the summary, with one row for each model.

        Returns:
            CSV text, with model names escaped so that a spreadsheet cannot run them as formulas.
        """
        summaries = self.summary()
        buffer = io.StringIO()
        writer = csv.DictWriter(buffer, summaries[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            summary | {"model": escape_csv_formula(summary["model"])} for summary in summaries
        )
        return buffer.getvalue()

    def to_latex(self) -> str:
        """Format the printed table as LaTeX.

        Returns:
            A `table` environment with its caption.
        """
        header, *rows = map(_format_latex_row, self._format_cells())
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self.caption.translate(_LATEX_ESCAPES)}}}",
            r"\begin{tabular}{lrrrrrrrr}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _format_summary(summary: dict[str, Any]) -> list[str]:
    return [
        _replace_unprintable(summary["model"]),
        f"{_format_percent(summary['accuracy'])} ± {_format_percent(summary['half_interval'])}",
        _format_p_value(summary["p_value"]),
        _format_percent(summary["balanced_accuracy"]),
        _format_percent(summary["accuracy_at_shots"]),
        _format_count(summary["parameters"]),
        _format_count(summary["qubits"]),
        _format_count(summary["circuits"]),
        f"{summary['seconds']:.1f}",
    ]


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}"


def _format_count(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}"


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _format_latex_row(cells: list[str]) -> str:
    return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"


def _replace_unprintable(value: object) -> str:
    """Convert `value` to text, with a space for each line break or other control character."""
    return "".join(character if character.isprintable() else " " for character in str(value))
