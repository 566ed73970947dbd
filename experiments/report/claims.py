"""The sentences of results.md that make a comparison. Each is computed from the results."""

import math
from collections.abc import Iterable

from experiments import binary_mnist, iris, iris_factors, published
from experiments.report.catalog import DIGIT_SETS, QUANTUM_TITLES, Stores, get_mnist_records
from experiments.report.markdown import (
    compute_mean,
    format_digit_set,
    format_number,
    format_range,
    format_table,
    join_with_and,
)

#: An accuracy at most this many points below the paper's counts as a reproduction.
TOLERANCE = 1.5

_NOT_MEASURED = "Not measured."
_QUICK_RUN_WARNING = (
    "**This is a quick run, on scikit-learn's 8x8 digits with little training. It shows that"
    " the scripts work. Its figures and comparisons mean nothing.**\n\n"
)


def render_fields(stores: Stores) -> dict[str, str]:
    is_quick = any(store.is_quick for store in stores.values())
    return {
        "warning": _QUICK_RUN_WARNING if is_quick else "",
        "reproduction": _describe_reproduction(stores),
        "baseline_comparison": _compare_with_baselines(stores),
        "fewer_parameters": _check_parameter_claim(stores),
        "against_networks": _compare_with_networks(stores),
        "iris_verdict": _describe_iris(stores),
        "iris_factors_verdict": _describe_iris_factors(stores),
    }


def _summarize_outcomes(outcomes: dict[str, bool], plural_noun: str) -> str:
    """Summarise where a claim is true, such as "2 of the 3 pairs, but not on (3,9)"."""
    total = len(outcomes)
    failures = [name for name, is_true in outcomes.items() if not is_true]
    if not failures:
        return f"all {total} {plural_noun}" if total > 1 else join_with_and(list(outcomes))
    if len(failures) == total:
        return f"none of the {total} {plural_noun}"
    return (
        f"{total - len(failures)} of the {total} {plural_noun},"
        f" but not on {join_with_and(failures)}"
    )


def _format_differences(values: Iterable[float], reference: float) -> list[str]:
    return [format_number(value - reference, "+.2f") for value in values]


def _compute_accuracy(stores: Stores, digits: str, model: str, key: str = "exact") -> float:
    return compute_mean(get_mnist_records(stores, digits, model), key)


def _format_parameter_range(stores: Stores, digit_sets: Iterable[str], model: str) -> str:
    return format_range(
        [record for digits in digit_sets for record in get_mnist_records(stores, digits, model)]
    )


def _describe_reproduction(stores: Stores) -> str:
    cases = []
    for digits, paper_accuracy in published.PAPER.items():
        records = get_mnist_records(stores, digits, "paper")
        pca_records = get_mnist_records(stores, digits, "paper, shared PCA")
        cases.append((format_digit_set(digits), paper_accuracy, records, pca_records))
    for digits, paper_accuracy in published.PAPER_FOUR_FEATURES.items():
        records = stores["devices"].get_records(digits, "paper S")
        cases.append((f"{format_digit_set(digits)} with 4 features", paper_accuracy, records, []))

    rows = []
    outcomes = {}
    pca_outcomes = {}
    for name, paper_accuracy, records, pca_records in cases:
        exact_accuracy = compute_mean(records)
        pca_accuracy = compute_mean(pca_records)
        if records:
            accuracies = [exact_accuracy, compute_mean(records, "shots"), pca_accuracy]
            differences = _format_differences(accuracies, paper_accuracy)
            rows.append([name, format_number(paper_accuracy), *differences])
            outcomes[name] = exact_accuracy >= paper_accuracy - TOLERANCE
        if pca_records:
            pca_outcomes[name] = pca_accuracy >= paper_accuracy - TOLERANCE
    if not rows:
        return _NOT_MEASURED

    text = (
        f"The paper's recipe comes within {TOLERANCE} points of the paper's simulated figure, or"
        f" beats it, on {_summarize_outcomes(outcomes, 'tasks')}."
    )
    if pca_outcomes:
        summary = _summarize_outcomes(pca_outcomes, "tasks")
        text += f" With the PCA of all ten digits, it does so on {summary}."
    header = ["Digits", "Paper, quoted", "Exact", "8,000 shots", "PCA of all ten digits"]
    return f"{text} Ours minus the paper's, in points:\n\n{format_table(header, rows)}"


def _find_best_baseline(stores: Stores, digits: str) -> tuple[str, float]:
    """Find the title and the accuracy of the best quantum baseline that has a result."""
    accuracies = {
        "Paper, quoted": published.PAPER.get(digits, math.nan),
        "QF-uNet, quoted": published.QF_UNET.get(digits, math.nan),
    }
    for model in ("TFQ fair", "TFQ tutorial"):
        accuracies[QUANTUM_TITLES[model]] = _compute_accuracy(stores, digits, model)
    available = [(title, value) for title, value in accuracies.items() if not math.isnan(value)]
    return max(available, key=lambda baseline: baseline[1])


def _compare_with_baselines(stores: Stores) -> str:
    rows = []
    outcomes = {}
    for digits in DIGIT_SETS:
        records = get_mnist_records(stores, digits, "many states")
        if not records:
            continue
        baseline_title, baseline_accuracy = _find_best_baseline(stores, digits)
        accuracies = [
            compute_mean(records),
            compute_mean(records, "shots"),
            _compute_accuracy(stores, digits, "one state"),
        ]
        name = format_digit_set(digits)
        rows.append([name, baseline_title, *_format_differences(accuracies, baseline_accuracy)])
        outcomes[name] = compute_mean(records) > baseline_accuracy
    if not rows:
        return _NOT_MEASURED
    header = [
        "Digits",
        "Strongest of them",
        "Dual, many states",
        "At 8,000 shots",
        "Dual, one state",
    ]
    return (
        "The dual model with many states is above the paper, QF-uNet and both TFQ baselines,"
        f" wherever they have a figure, on {_summarize_outcomes(outcomes, 'digit sets')}. The lead"
        " in points, with that of the one-state model beside it:\n\n" + format_table(header, rows)
    )


def _compare_on_pairs(stores: Stores, model: str, other_model: str) -> dict[str, bool]:
    """Check, for each pair of digits that both have results on, whether `model` scores higher."""
    outcomes = {}
    for digits in binary_mnist.PAIRS:
        records = get_mnist_records(stores, digits, model)
        other_records = get_mnist_records(stores, digits, other_model)
        if records and other_records:
            outcomes[format_digit_set(digits)] = compute_mean(records) > compute_mean(other_records)
    return outcomes


def _check_parameter_claim(stores: Stores) -> str:
    """Check the paper's claim that QuClassi needs far fewer parameters than a classical model."""
    logistic_outcomes = _compare_on_pairs(stores, "logistic", "paper")
    if not logistic_outcomes:
        return _NOT_MEASURED

    def format_size(model: str) -> str:
        return _format_parameter_range(stores, binary_mnist.PAIRS, model)

    def summarize_wins(model: str, other_model: str) -> str:
        return _summarize_outcomes(_compare_on_pairs(stores, model, other_model), "pairs")

    network = f"DNN-{max(binary_mnist.DNN_SIZES)}"
    is_supported = sum(logistic_outcomes.values()) < len(logistic_outcomes) / 2
    verdict = "survives" if is_supported else "does not survive"
    return (
        f"**It {verdict} a fair baseline.** The paper sets QuClassi's {format_size('paper')}"
        " parameters against a network of 1,218. Logistic regression has"
        f" {format_size('logistic')}, and beats the paper's recipe on"
        f" {summarize_wins('logistic', 'paper')}. {network}, trained the paper's way, beats that"
        f" recipe on {summarize_wins(network, 'paper')}. The dual model with one state and"
        f" {format_size('one state')} parameters beats logistic regression on"
        f" {summarize_wins('one state', 'logistic')}."
    )


def _compare_with_networks(stores: Stores) -> str:
    differences = {}
    for digits in DIGIT_SETS:
        network = "DNN-1218, tuned" if len(digits) == 2 else "DNN-1308, tuned"
        network_accuracy = _compute_accuracy(stores, digits, network)
        difference = _compute_accuracy(stores, digits, "many states") - network_accuracy
        if not math.isnan(difference):
            differences[digits] = difference
    if not differences:
        return ""
    sizes = _format_parameter_range(stores, differences, "many states")
    return (
        f"The dual model with many states has {sizes} parameters. It differs from the larger tuned"
        f" network by {min(differences.values()):+.2f} to {max(differences.values()):+.2f} points."
    )


def _describe_iris(stores: Stores) -> str:
    store = stores["iris"]
    records = store.get_records(iris.TASK, "paper S")
    if not records or not store.get_records(iris.TASK, "logistic"):
        return _NOT_MEASURED
    accuracy = compute_mean(records)

    def count_wins(suffix: str) -> int:
        networks = [store.get_records(iris.TASK, f"DNN-{size}{suffix}") for size in iris.DNN_SIZES]
        return sum(accuracy > compute_mean(network_records) for network_records in networks)

    difference = accuracy - published.PAPER_IRIS_ON_LONDON
    direction = "under" if difference < 0 else "over"
    return (
        f"By the paper's recipe, QC-S ends above {count_wins('')} of the {len(iris.DNN_SIZES)}"
        f" networks when they take batches of 32, above {count_wins(', batch 1')} when they take"
        f" one step per flower as it does, and above {count_wins(', tuned')} when they are tuned."
        f" It is {abs(difference):.2f} points {direction} the paper's only Iris figure,"
        f" {published.PAPER_IRIS_ON_LONDON} (quoted), from the real London and an unstated split."
    )


def _describe_iris_factors(stores: Stores) -> str:
    records_by_variant = stores["iris_factors"].tasks.get(iris_factors.TASK, {})
    small_split_records = records_by_variant.get(iris_factors.SMALL_SPLIT_VARIANT)
    if not small_split_records:
        return _NOT_MEASURED
    paper_accuracy = published.PAPER_IRIS_ON_LONDON
    best_accuracy = max(map(compute_mean, records_by_variant.values()))
    best_training_accuracy = max(
        compute_mean(records, "training")
        for name, records in records_by_variant.items()
        if name not in iris_factors.VARIANTS["Loss"]
    )
    success_count = sum(record["exact"] > paper_accuracy for record in small_split_records)
    determiner = "No" if best_accuracy < paper_accuracy else "A"
    return (
        f"{determiner} single change reaches {paper_accuracy} on average: the best mean is"
        f" {best_accuracy:.2f}. Under the paper's loss, no variant passes"
        f" {best_training_accuracy:.2f} on its own training rows."
        " That loss puts each state at the centre of its class, whatever the start or the steps,"
        " so the model is a nearest-centre rule.\n\n"
        f"The likeliest cause is the split. {paper_accuracy}% is 25 of 26, and with 26 test flowers"
        f" {success_count} of {len(small_split_records)} runs score that or more."
        " One small test set can give the paper's figure, but it is not the recipe's mean."
    )
