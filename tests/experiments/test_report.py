import pytest

from experiments import report
from experiments.__main__ import DOCS_DIRECTORY, RESULTS_DIRECTORY
from experiments.report import claims
from experiments.report.markdown import format_accuracy


@pytest.fixture(scope="module")
def committed_stores():
    return report.load_stores(RESULTS_DIRECTORY)


@pytest.fixture
def empty_stores(tmp_path):
    return report.load_stores(tmp_path)


@pytest.fixture(scope="module")
def readme():
    return (DOCS_DIRECTORY.parent / "README.md").read_text(encoding="utf-8")


def render_claims(stores, accuracies_by_model):
    """Render the claims from each model's accuracies on digits (1,5) and (3,9)."""
    for index, digits in enumerate(("15", "39")):
        stores["binary_mnist"].tasks[digits] = {
            model: [{"exact": accuracies[index], "parameters": 1}]
            for model, accuracies in accuracies_by_model.items()
        }
    return claims.render_fields(stores)


def test_committed_results_are_full_runs(committed_stores):
    assert all(store.tasks and not store.is_quick for store in committed_stores.values())


@pytest.mark.parametrize("name", ["accuracy.md", "results.md"])
def test_page_matches_committed_results(committed_stores, name):
    expected = report.render_pages(committed_stores)[name]
    assert (DOCS_DIRECTORY / name).read_text(encoding="utf-8") == expected


def test_readme_table_matches_committed_results(readme, committed_stores):
    assert report.replace_headline_table(readme, committed_stores) == readme


def test_readme_table_changes_with_results(readme, empty_stores):
    assert report.replace_headline_table(readme, empty_stores) != readme


def test_unreproduced_accuracy_is_named(empty_stores):
    text = render_claims(empty_stores, {"paper": (95.5, 96.2)})["reproduction"]
    assert "1 of the 2 tasks, but not on (3,9)" in text
    assert "| (3,9) | 97.80 | -1.60 |" in text


def test_accuracy_within_tolerance_counts_as_reproduced(empty_stores):
    assert "all 2 tasks" in render_claims(empty_stores, {"paper": (95.5, 96.4)})["reproduction"]


def test_better_baseline_is_named(empty_stores):
    fields = render_claims(empty_stores, {"many states": (99, 98), "TFQ fair": (99.5, 90)})
    text = fields["baseline_comparison"]
    assert "but not on (1,5)" in text
    assert "| (1,5) | TFQ, fair | -0.50 |" in text
    assert "| (3,9) | Paper, quoted | +0.20 |" in text


@pytest.mark.parametrize(
    ("logistic_accuracy", "expected"), [(90, "It survives"), (99, "It does not survive")]
)
def test_parameter_verdict_depends_on_logistic_accuracy(empty_stores, logistic_accuracy, expected):
    accuracies = {"paper": (95, 95), "logistic": (logistic_accuracy, logistic_accuracy)}
    assert expected in render_claims(empty_stores, accuracies)["fewer_parameters"]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (
            [{"exact": 90, "shots": 80}, {"exact": 92, "shots": 81}, {"exact": 94, "shots": 85}],
            "92.00 ± 2.00 (82.00)",
        ),
        ([{"exact": 90}], "90.00"),
        ([], ""),
    ],
)
def test_accuracy_cell_shows_mean_std_and_shots(records, expected):
    assert format_accuracy(records) == expected
