"""The tables of results.md."""

from collections.abc import Callable, Sequence
from functools import partial

from experiments import (
    ablations,
    binary_mnist,
    devices,
    iris,
    iris_factors,
    ising,
    learning,
    multiclass_mnist,
    noise,
    published,
)
from experiments.report.catalog import (
    QUANTUM_TITLES,
    RECIPE_TITLES,
    STATE_SWEEP_TITLES,
    Stores,
    get_mnist_records,
)
from experiments.report.markdown import (
    Records,
    compute_mean,
    format_accuracy,
    format_digit_set,
    format_mean,
    format_mean_and_std,
    format_number,
    format_range,
    format_table,
)
from experiments.store import ResultStore

CellFormatter = Callable[[Records], str]

_PUBLISHED_SOURCES = {
    "Paper": published.PAPER,
    "QF-pNet": published.QF_PNET,
    "QF-uNet": published.QF_UNET,
}


def render_fields(stores: Stores) -> dict[str, str]:
    """Render every table, keyed by its placeholder in the template."""
    return {
        **_render_digit_sets(stores, "binary", binary_mnist.PAIRS, binary_mnist.DNN_SIZES),
        **_render_digit_sets(
            stores, "multiclass", multiclass_mnist.DIGIT_SETS, multiclass_mnist.DNN_SIZES
        ),
        "iris": _render_iris_ansatze(stores["iris"]),
        "iris_networks": _render_iris_networks(stores["iris"]),
        "iris_others": _render_iris_other_models(stores["iris"]),
        "iris_factors": _render_iris_factors(stores["iris_factors"]),
        "learning": _render_learning(stores["learning"]),
        "pairs": _render_simulated_pairs(stores["devices"]),
        "pairs_on_devices": _render_pairs_on_devices(stores["devices"]),
        "iris_on_devices": _render_iris_on_devices(stores["devices"]),
        "routing": _render_routing(stores["devices"]),
        "readout": _render_readout(stores["devices"]),
        "noise_full_width": _render_full_width_timings(stores["noise"]),
        "ibm_prices": _render_ibm_prices(stores["noise"]),
        "noise_retrained": _render_retraining(stores["noise"]),
        "noise_mismatched": _render_noise_mismatches(stores["noise"]),
        "ising": _render_ising(stores["ising"]),
        "encodings": _render_encodings(stores["ablations"]),
        "states": _render_state_counts(stores["ablations"]),
        "objectives": _render_objectives(stores["ablations"]),
        "rules": _render_rules(stores["ablations"]),
        "run": _render_run_summary(stores),
    }


def _render_digit_sets(
    stores: Stores, name: str, digit_sets: Sequence[str], dnn_sizes: Sequence[int]
) -> dict[str, str]:
    """Render the accuracy table and the cost table. `name` is "binary" or "multiclass"."""
    is_binary = name == "binary"
    titles = dict(QUANTUM_TITLES)
    if not is_binary:
        del titles["TFQ tutorial"]
    for suffix in ("", ", tuned"):
        titles |= {f"DNN-{size}{suffix}": f"DNN-{size}{suffix}" for size in dnn_sizes}
    titles["logistic"] = "Logistic regression"

    def build_row(title: str, model: str, format_cell: CellFormatter) -> list[str]:
        cells = [format_cell(get_mnist_records(stores, digits, model)) for digits in digit_sets]
        return [title, *cells]

    accuracy_rows = [build_row(title, model, format_accuracy) for model, title in titles.items()]
    if is_binary:
        title = "Ceiling of the tutorial's 4x4 images"
        row = build_row(title, "TFQ tutorial", partial(format_mean, key="ceiling"))
        accuracy_rows.insert(len(QUANTUM_TITLES), row)
    for source, accuracies in _PUBLISHED_SOURCES.items():
        cells = [format_number(accuracies.get(digits)) for digits in digit_sets]
        accuracy_rows.append([f"*{source}, quoted*", *cells])
    cost_rows = [build_row(title, model, _format_cost) for model, title in titles.items()]
    header = list(map(format_digit_set, digit_sets))
    return {
        name: format_table(["Accuracy", *header], accuracy_rows),
        f"{name}_cost": format_table(["Parameters; training", *header], cost_rows),
    }


def _format_cost(records: Records) -> str:
    return f"{format_range(records)}; {format_mean(records, 'fit_seconds')} s" if records else ""


def _render_iris_ansatze(store: ResultStore) -> str:
    header = ["Ansatz"]
    for title in RECIPE_TITLES.values():
        header += [title, "Parameters"]
    rows = []
    for ansatz in iris.ANSATZE:
        row = [f"QC-{ansatz}"]
        for recipe in RECIPE_TITLES:
            records = store.get_records(iris.TASK, f"{recipe} {ansatz}")
            row += [format_accuracy(records), format_range(records)]
        rows.append(row)
    return format_table(header, rows)


def _render_iris_networks(store: ResultStore) -> str:
    rows = []
    for size in iris.DNN_SIZES:
        name = f"DNN-{size}"
        row = [name, format_range(store.get_records(iris.TASK, name))]
        for suffix in ("", ", batch 1", ", tuned"):
            row.append(format_accuracy(store.get_records(iris.TASK, name + suffix)))
        rows.append(row)
    return format_table(["Network", "Parameters", "SGD, batch 32", "SGD, batch 1", "Tuned"], rows)


def _render_iris_other_models(store: ResultStore) -> str:
    titles = {
        "paper, longer": f"Paper's recipe, QC-S, {iris.LONG_RUN_EPOCHS} epochs",
        "many states": QUANTUM_TITLES["many states"],
        "TFQ fair": QUANTUM_TITLES["TFQ fair"],
        "logistic": "Logistic regression",
    }
    rows = []
    for model, title in titles.items():
        records = store.get_records(iris.TASK, model)
        rows.append([title, format_range(records), format_accuracy(records)])
    return format_table(["Model", "Parameters", "Accuracy"], rows)


def _render_iris_factors(store: ResultStore) -> str:
    baseline_records = store.get_records(iris_factors.TASK, iris_factors.BASELINE_VARIANT)
    paper_accuracy = published.PAPER_IRIS_ON_LONDON
    rows = []
    for factor, variants in iris_factors.VARIANTS.items():
        for name in variants:
            records = store.get_records(iris_factors.TASK, name)
            if not records:
                continue
            difference = compute_mean(records) - compute_mean(baseline_records)
            success_count = sum(record["exact"] > paper_accuracy for record in records)
            row = [
                factor,
                name,
                format_mean(records, "training"),
                format_mean_and_std(records),
                "" if name == iris_factors.BASELINE_VARIANT else format_number(difference, "+.2f"),
                f"{success_count} of {len(records)}",
            ]
            rows.append(row)
    header = ["Factor", "What differs", "Training", "Test", "Change", "Runs at 96.15 or more"]
    return format_table(header, rows)


def _render_learning(store: ResultStore) -> str:
    rows = []
    for recipe, title in RECIPE_TITLES.items():
        records = store.get_records(learning.DIGITS, recipe)
        first_epoch_records = [{"exact": record["accuracy_by_epoch"][1]} for record in records]
        rows.append([title, format_accuracy(first_epoch_records), format_accuracy(records)])
    return format_table(["", "After epoch 1", f"After epoch {learning.EPOCHS}"], rows)


def _build_pair_row(
    store: ResultStore, title: str, model: str, format_cell: CellFormatter
) -> list[str]:
    return [title, *(format_cell(store.get_records(digits, model)) for digits in devices.PAIRS)]


def _format_pair_table(rows: list[list[str]]) -> str:
    return format_table(["Accuracy", *map(format_digit_set, devices.PAIRS)], rows)


def _render_simulated_pairs(store: ResultStore) -> str:
    rows = [
        _build_pair_row(store, f"{title}, QC-{ansatz}", f"{recipe} {ansatz}", format_accuracy)
        for recipe, title in RECIPE_TITLES.items()
        for ansatz in iris.ANSATZE
    ]
    rows.append(_build_pair_row(store, QUANTUM_TITLES["TFQ fair"], "TFQ fair", format_accuracy))
    paper_cells = [format_number(published.PAPER_FOUR_FEATURES[digits]) for digits in devices.PAIRS]
    rows.append(["*Paper, quoted*", *paper_cells])
    return _format_pair_table(rows)


def _render_pairs_on_devices(store: ResultStore) -> str:
    def format_paper_cell(digits: str) -> str:
        accuracies = published.PAPER_ON_DEVICES[digits]
        return ", ".join(f"{accuracy:.2f} ({device})" for device, accuracy in accuracies.items())

    rows = []
    for recipe, title in RECIPE_TITLES.items():
        model = f"{recipe} on {devices.PAIR_DEVICES[0]}"
        rows.append(_build_pair_row(store, f"{title}, exact", model, format_mean_and_std))
        for device in devices.PAIR_DEVICES:
            model = f"{recipe} on {device}"
            for test in devices.PAIR_FIDELITY_TESTS:
                row_title = f"{title}, `{device}`, {test}"
                format_cell = partial(format_mean_and_std, key=test)
                rows.append(_build_pair_row(store, row_title, model, format_cell))
    rows.append(["*Paper, on real devices, quoted*", *map(format_paper_cell, devices.PAIRS)])
    return _format_pair_table(rows)


def _render_iris_on_devices(store: ResultStore) -> str:
    keys = ("device", "exact", "one_state_on_device")
    rows = []
    for device in (devices.SIMULATOR, *devices.IRIS_DEVICES):
        records = store.get_records(devices.IRIS_TASK, device)
        if records:
            rows.append([device, *(format_mean_and_std(records, key) for key in keys)])
    header = [
        "Engine",
        "Paper's recipe, scored there",
        "Scored exactly",
        RECIPE_TITLES["one state"],
    ]
    return format_table(header, rows)


def _render_routing(store: ResultStore) -> str:
    rows = []
    for test in devices.FIDELITY_TESTS:
        for record in store.get_records(devices.ROUTING_TASK, test):
            row = [test]
            for device in ("ionq", "cairo"):
                row += [str(record[device]["two_qubit_gates"]), str(record[device]["depth"])]
            rows.append(row)
    header = ["Test", "IonQ: two-qubit gates", "Depth", "Cairo: two-qubit gates", "Depth"]
    return format_table(header, rows)


def _render_readout(store: ResultStore) -> str:
    rows = [
        [test, format_number(record["as read"], ".3f"), format_number(record["corrected"], ".3f")]
        for test in devices.FIDELITY_TESTS
        for record in store.get_records(devices.READOUT_TASK, test)
    ]
    return format_table(["Test", "As read", "Corrected"], rows)


def _render_full_width_timings(store: ResultStore) -> str:
    rows = []
    for record in store.get_records(noise.FULL_WIDTH_TASK, noise.FULL_WIDTH_DEVICE):
        for engine, (accuracy, seconds) in record["scored"].items():
            title = f"10,000 test images on `{engine}`"
            rows.append([title, f"{seconds:.1f}", format_number(accuracy)])
        title = "A noisy epoch of 60,000 rows, with a plain `compile()`"
        rows.append([title, f"{record['epoch_seconds']:.1f}", ""])
    return format_table(["Work", "Seconds", "Accuracy"], rows)


def _render_ibm_prices(store: ResultStore) -> str:
    rows = []
    for record in store.get_records(noise.FULL_WIDTH_TASK, noise.FULL_WIDTH_DEVICE):
        for price in record["bills"]:
            counts = [f"{price[key]:,}" for key in ("shots", "circuits", "seconds")]
            rows.append([price["test"], *counts, format_number(price["accuracy"])])
    return format_table(["Test", "Shots", "Packed circuits", "QPU seconds", "Accuracy"], rows)


def _list_noise_tasks() -> list[str]:
    return [
        noise.format_task_name(device, over_rotation)
        for device in noise.DEVICES
        for over_rotation in noise.OVER_ROTATIONS
    ]


def _render_retraining(store: ResultStore) -> str:
    rows = []
    for task in _list_noise_tasks():
        records = store.get_records(task, "retrained")
        accuracy_before = compute_mean(records, "before, as trained")
        accuracy_after = compute_mean(records, "after, as trained")
        row = [
            task,
            format_mean(records, "scale", "g"),
            format_mean_and_std(records, "before, no noise"),
            format_mean_and_std(records, "before, as trained"),
            format_mean_and_std(records, "after, as trained"),
            format_number(accuracy_after - accuracy_before, "+.2f"),
        ]
        rows.append(row)
    header = ["Noise", "Scale", "No noise", "Under noise", "Trained through it", "Won back"]
    return format_table(header, rows)


def _render_noise_mismatches(store: ResultStore) -> str:
    def format_cell(task: str, mismatch: str) -> str:
        records = store.get_records(task, "retrained")
        before = format_mean(records, f"before, {mismatch}")
        after = format_mean(records, f"after, {mismatch}")
        return f"{before} / {after}" if before else ""

    tasks = _list_noise_tasks()
    rows = [
        [mismatch, *(format_cell(task, mismatch) for task in tasks)]
        for mismatch in noise.MISMATCHES
        if mismatch != "as trained"
    ]
    return format_table(["Noise at test", *tasks], rows)


def _render_ising(store: ResultStore) -> str:
    rows = []
    for model, title in ising.MODEL_TITLES.items():
        records = store.get_records(ising.TASK, model)
        scores = [format_mean_and_std(records, key) for key in ("exact", "shots")]
        sizes = [format_range(records, key) for key in ("circuits", "qubits", "parameters")]
        rows.append([title, *scores, *sizes, format_mean(records, "fit_seconds", ".1f")])
    header = ["Model", "Exact", "8,000 shots", "Circuits", "Qubits", "Parameters", "Fit, CPU s"]
    return format_table(header, rows)


def _build_ablation_row(store: ResultStore, title: str, task: str, setting: str) -> list[str]:
    paper_records = store.get_records(task, f"paper {setting}")
    default_records = store.get_records(task, f"one state {setting}")
    qubits = format_range(default_records, "qubits")
    return [title, qubits, format_accuracy(paper_records), format_accuracy(default_records)]


def _render_encodings(store: ResultStore) -> str:
    rows = [_build_ablation_row(store, "dual, 16 features", "states", "1")]
    for encoding, num_features in ablations.ENCODINGS:
        title = f"{encoding}, {num_features} features"
        rows.append(_build_ablation_row(store, title, "encoding", f"{encoding} {num_features}"))
    header = ["Encoding", "Qubits", RECIPE_TITLES["paper"], "Default recipe, one state"]
    return format_table(header, rows)


def _render_state_counts(store: ResultStore) -> str:
    rows = [
        _build_ablation_row(store, str(count), "states", str(count))
        for count in ablations.STATE_COUNTS
    ]
    return format_table(["States per class", "Qubits", *STATE_SWEEP_TITLES.values()], rows)


def _render_objectives(store: ResultStore) -> str:
    rows = [
        [f"`{objective}`", format_accuracy(records), format_mean(records, "winning_fidelity")]
        for objective, records in store.tasks.get("objective", {}).items()
    ]
    return format_table(["Objective", "Accuracy", "Mean winning fidelity"], rows)


def _render_rules(store: ResultStore) -> str:
    rows = []
    for rule, records in store.tasks.get("rule", {}).items():
        epochs = len(records[0]["loss_by_epoch"]) - 1
        circuit_count = records[0]["circuits_per_epoch"] * epochs
        last_epoch_records = [{"loss": record["loss_by_epoch"][-1]} for record in records]
        loss = format_mean(last_epoch_records, "loss", ".3f")
        rows.append([rule, str(epochs), f"{circuit_count:,}", loss, format_accuracy(records)])
    return format_table(["Rule", "Epochs", "Circuits", "Training loss", "Accuracy"], rows)


def _render_run_summary(stores: Stores) -> str:
    """Render each script's CPU time, and one sentence for each distinct environment."""
    minutes_by_script = {name: _sum_cpu_minutes(store) for name, store in stores.items()}
    rows = [[f"`{name}`", f"{minutes:.1f}"] for name, minutes in minutes_by_script.items()]
    rows.append(["All", f"{sum(minutes_by_script.values()):.1f}"])
    descriptions = dict.fromkeys(
        _format_environment(**environment)
        for store in stores.values()
        for environment in store.environments
    )
    return "\n\n".join([format_table(["Script", "CPU minutes"], rows), *descriptions])


def _sum_cpu_minutes(store: ResultStore) -> float:
    return sum(
        record["cpu_seconds"] / 60
        for records_by_model in store.tasks.values()
        for records in records_by_model.values()
        for record in records
    )


def _format_environment(machine: str, backend: str, **versions: str) -> str:
    packages = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"Measured on {machine}, with Keras's {backend} backend: {packages}."
