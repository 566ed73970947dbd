"""End-to-end tests of the commands."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix

from qc_keras import QuClassiClassifier
from qc_keras.cli import main
from qc_keras.cli.plot import FUNCTION_NAMES_BY_KIND
from qc_keras.differentiators import SPSA

SHORT_TRAINING = "--states", 1, "--epochs", 2
QUICK_OPTIONS = "--encoding", "dual", *SHORT_TRAINING
LABELS = ["007", "NA", "=SUM(A1)", "[bold]$_$é"]
CLASS_MEANS = np.array([[0, 0], [0, 10], [10, 0], [10, 10]])


def run_command(*argv):
    """Run a command in this process, and return its exit status and output."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = main([str(argument) for argument in argv])
    return SimpleNamespace(status=status, out=stdout.getvalue(), err=stderr.getvalue())


def run_successfully(*argv):
    """Run a command, and assert that its exit status is 0."""
    result = run_command(*argv)
    assert result.status == 0, result.err
    return result


def run_for_json(*argv):
    return json.loads(run_successfully(*argv, "--json").out)


def start_process(script, *argv):
    """Run `script` in a new process, with `sys` and `main` imported."""
    prelude = "import sys; from qc_keras.cli import main; "
    return subprocess.Popen(
        [sys.executable, "-c", prelude + script, *map(str, argv)],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def create_blobs(row_count, seed, deviation=0.5):
    class_indices = np.arange(row_count) % len(LABELS)
    points = np.random.default_rng(seed).normal(CLASS_MEANS[class_indices], deviation)
    return pd.DataFrame(points, columns=["a", "b c"]).assign(kind=np.array(LABELS)[class_indices])


@contextlib.contextmanager
def record_calls(method_name):
    """Yield a list with the estimator and the rows of each call of an estimator's method."""
    calls = []
    method = getattr(QuClassiClassifier, method_name)

    def record_call(self, x, *args, **kwargs):
        calls.append(SimpleNamespace(estimator=self, rows=np.asarray(x).tolist()))
        return method(self, x, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(QuClassiClassifier, method_name, record_call)
        yield calls


def train_model(directory, data, *options):
    """Run `train`, and return its output, the model's path and the last call of `fit`."""
    model_path = directory / f"{Path(data).stem}.keras"
    with record_calls("fit") as calls:
        result = run_successfully("train", data, "-o", model_path, *options)
    return SimpleNamespace(data=data, model=model_path, fit_call=calls[-1], **vars(result))


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def blobs_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("blobs")
    create_blobs(200, seed=0).to_csv(directory / "blobs.csv")
    return train_model(directory, directory / "blobs.csv", "--target", "Kind", *QUICK_OPTIONS)


@pytest.fixture(scope="module")
def iris_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("iris")
    return train_model(directory, "iris", "--seed", 3, "--json", *QUICK_OPTIONS)


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory):
    """A run with many options, on a table in which the class "7" has one row."""
    directory = tmp_path_factory.mktemp("paper")
    table = create_blobs(40, seed=1).assign(d=lambda table: table.a**2)
    table.loc[0, "kind"] = "7"
    table.to_csv(directory / "table.csv", index=False)
    return train_model(
        directory,
        directory / "table.csv",
        *("--target", "kind", "--paper", "--ansatz", "sd", "--json", "--encoding", "single"),
        *("--components", 2, "--differentiator", "spsa", "--seed", 5, "--shots", 100),
        *("--test", "inversion", "--batch-size", 16, *SHORT_TRAINING),
    )


@pytest.fixture(scope="module")
def mixed_table():
    """A table with a categorical column and missing values."""
    table = create_blobs(80, seed=1).assign(skin=["fuzzy", "smooth"] * 40)
    table.loc[[3, 9], "a"] = np.nan
    table.loc[5, "skin"] = None
    return table


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory, mixed_table):
    directory = tmp_path_factory.mktemp("mixed")
    mixed_table.to_csv(directory / "table.csv", index=False, header=False)
    options = "--target", 3, "--folds", 2, "--class-weight", "NA=3"
    return train_model(directory, directory / "table.csv", *options, *QUICK_OPTIONS)


def test_train_prints_scores(blobs_run):
    assert "100.00% exact, on 40 rows" in blobs_run.out
    assert "8,000 shots" in blobs_run.out


def test_confusion_matrix_prints_markup_in_labels_literally(blobs_run):
    last_row = blobs_run.out.splitlines()[-1].split()
    assert last_row == ["[bold]$_$é", "0", "0", "0", "10", "100.0%", "100.0%"]


def test_train_prints_warnings_as_notes(blobs_run):
    assert "Note: Left out 'column 1' (identifier). Override this with --features" in blobs_run.err


def test_train_json_reports_sizes_and_scores(iris_run):
    report = json.loads(iris_run.out)
    assert (report["qubits"], report["training_rows"], report["scored_rows"]) == (5, 120, 30)
    assert report["accuracy"] > 0.8
    assert report["fewest_shots_per_prediction"] == 3 * report["fewest_shots"] > 0
    assert report["circuits_per_prediction"] == 3


def test_train_passes_options_to_the_estimator(paper_run):
    params = paper_run.fit_call.estimator.get_params()
    expected = {
        "recipe": "paper",
        "ansatz": "SD",
        "encoding": "single",
        "n_components": 2,
        "differentiator": SPSA(seed=5),
        "random_state": 5,
        "epochs": 2,
        "batch_size": 16,
    }
    assert {name: params[name] for name in expected} == expected
    assert params["engine"].shots == 100


def test_train_reports_the_requested_engine_and_circuit(paper_run):
    report = json.loads(paper_run.out)
    assert (report["shots"], report["qubits"], report["parameters"]) == (100, 2, 5 * 6)


def test_train_keeps_a_class_of_one_row_for_training(paper_run):
    assert "not scored: '7'" in paper_run.err
    assert "7" in json.loads(paper_run.out)["classes"]


def test_train_warns_about_similar_labels(paper_run):
    assert "look alike" in paper_run.err


def test_train_saves_the_model_on_the_exact_engine(paper_run):
    assert QuClassiClassifier.load(paper_run.model).pqc_.engine.shots is None


def test_train_reports_categories_and_missing_values(mixed_run):
    assert "'column 4' as 2" in mixed_run.err
    assert "Filled" in mixed_run.err


def test_train_types_columns_before_the_split(tmp_path):
    # Among the training rows alone, these 30 values would be too scattered to be categories.
    table = create_blobs(60, seed=1).assign(id=range(60), site=[f"s{n // 2}" for n in range(60)])
    table.to_csv("sites.csv", index=False)
    options = "--target", "kind", "--features", "id,site", *QUICK_OPTIONS
    columns = train_model(tmp_path, "sites.csv", *options).fit_call.estimator.columns_
    assert columns.types == ["number", "category"]


def test_train_cross_validates(mixed_run):
    assert "over 2 folds" in mixed_run.out


def test_train_parses_class_weights(mixed_run):
    assert mixed_run.fit_call.estimator.class_weight == {"NA": 3}


def test_train_with_scaled_noise(blobs_run):
    noise_options = "--noise", "ionq-aria", "--noise-scale", 2
    report = run_for_json(
        "train", blobs_run.data, "--target", "kind", *QUICK_OPTIONS, *noise_options
    )
    assert report["engine"].endswith("x 2)")
    assert report["accuracy_at_shots"] > 0.9


def test_train_dry_run_saves_nothing(tmp_path):
    pytest.importorskip("qiskit_ibm_runtime")
    device_options = "--engine", "ibm:fake_rome", "--dry-run", "--journal", tmp_path / "journal"
    result = run_successfully(
        "train", "iris", "--paper", "--max-rows", 3, *QUICK_OPTIONS, *device_options
    )
    assert "fake_rome" in result.out
    assert "accuracy" not in result.out
    assert not Path("iris.keras").exists()


def test_interrupted_save_preserves_the_existing_model(blobs_run, monkeypatch):
    def save_partially(self, path):
        Path(path).write_text("half a model")
        raise KeyboardInterrupt

    fitted = vars(QuClassiClassifier.load(blobs_run.model))
    monkeypatch.setattr(QuClassiClassifier, "fit", lambda self, *_, **__: vars(self).update(fitted))
    monkeypatch.setattr(keras.Model, "save", save_partially)
    Path("blobs.keras").write_text("earlier")
    assert run_command("train", blobs_run.data, "--target", "kind").status == 130
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"blobs.keras": "earlier"}


def test_evaluate_scores_the_iris_rows_that_training_held_out(iris_run):
    with record_calls("predict") as calls:
        report = run_for_json("evaluate", iris_run.model, "iris", "--seed", 4)
    assert sorted(iris_run.fit_call.rows + calls[-1].rows) == sorted(load_iris().data.tolist())
    assert report["confusion_matrix"] == json.loads(iris_run.out)["confusion_matrix"]


def test_saving_from_python_preserves_the_held_out_rows(iris_run):
    QuClassiClassifier.load(iris_run.model).save("copy.keras")
    expected = run_for_json("evaluate", iris_run.model, "iris")
    assert run_for_json("evaluate", "copy.keras", "iris") == expected


def test_evaluate_on_iris_rejects_a_model_refitted_in_python(iris_run):
    iris = load_iris(as_frame=True)
    estimator = QuClassiClassifier.load(iris_run.model)
    estimator.fit(iris.data, iris.target_names[iris.target]).save("refitted.keras")
    assert "no record of training" in run_command("evaluate", "refitted.keras", "iris").err


def test_mnist_is_scored_on_its_test_images_of_the_selected_digits(monkeypatch, rng):
    y = np.arange(150) % 10
    stripes = 200 * (np.arange(28) == y[:, None, None])
    x = (rng.integers(0, 9, (150, 28, 28)) + stripes).astype("uint8")

    def download():
        print("Downloading data")  # which must not reach the JSON output
        return (x[:100], y[:100]), (x[100:], y[100:])

    monkeypatch.delenv("QC_KERAS_DATA", raising=False)
    monkeypatch.setattr(keras.datasets.mnist, "load_data", download)
    report = run_for_json("train", "mnist", "--classes", "6,3", *QUICK_OPTIONS)
    assert (report["classes"], report["training_rows"], report["qubits"]) == ([3, 6], 20, 17)
    with record_calls("predict") as calls:
        assert run_for_json("evaluate", "mnist.keras", "mnist")["held_out"]
    assert calls[-1].rows == x[100:][np.isin(y[100:], [3, 6])].reshape(10, -1).tolist()


def test_evaluate_matches_scikit_learn(blobs_run):
    table = create_blobs(120, seed=2, deviation=5)
    # As a spreadsheet would save it: 007 has become 7.
    table.replace("007", "7").iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    report = run_for_json("evaluate", blobs_run.model, "new.csv", "--shots", 2)
    predicted = QuClassiClassifier.load(blobs_run.model).predict(table[["a", "b c"]])
    assert report["confusion_matrix"] == confusion_matrix(table.kind, predicted).tolist()
    assert report["accuracy"] == pytest.approx(np.mean(predicted == table.kind))
    assert report["accuracy_at_shots"] < report["accuracy"] < 1
    assert not report["held_out"]


def test_evaluate_excludes_training_rows_from_a_sorted_and_extended_copy(blobs_run):
    table = pd.concat([create_blobs(200, seed=0).sort_values("a"), create_blobs(12, seed=9)])
    table.to_csv("longer.csv", sep="\t")
    result = run_successfully("evaluate", blobs_run.model, "longer.csv", "--json")
    assert json.loads(result.out)["scored_rows"] == 40 + 12
    assert "trained on 160 rows of longer.csv" in result.err


def test_evaluate_excludes_training_rows_that_have_missing_values(mixed_run):
    assert run_for_json("evaluate", mixed_run.model, mixed_run.data)["scored_rows"] == 16


def test_evaluate_uses_the_classes_that_training_selected():
    run_successfully("train", "iris", "--classes", "Setosa,virginica", *QUICK_OPTIONS)
    report = run_for_json("evaluate", "iris.keras", "iris")
    assert (report["classes"], report["scored_rows"]) == (["setosa", "virginica"], 20)


def test_evaluate_on_the_cirq_simulator(blobs_run):
    options = "--engine", "cirq", "--max-rows", 4
    report = run_for_json("evaluate", blobs_run.model, blobs_run.data, *options)
    assert report["engine"] == "Sampler(Simulator)"
    assert report["confusion_matrix_at_shots"] == np.eye(4).tolist()


@pytest.mark.parametrize("engine", ["native", "cirq"])
def test_noise_lowers_only_the_measured_accuracy(blobs_run, engine):
    options = "--engine", engine, "--shots", 50, "--noise", "depolarize:0.7"
    report = run_for_json("evaluate", blobs_run.model, blobs_run.data, *options)
    assert report["accuracy"] > 0.9
    assert report["accuracy_at_shots"] < 0.6


def test_predict_csv_preserves_text_and_escapes_formulas(blobs_run):
    Path("new.csv").write_text("B_C,id,A\n0,01,0\n10,-2,0\n\n0,@x,10\n10,-x,10\n")
    run_successfully("predict", blobs_run.model, "new.csv", "--keep", "id", "-o", "out.csv")
    output = pd.read_csv("out.csv", dtype={"id": str, "prediction": str}, keep_default_na=False)
    assert output.prediction.tolist() == ["007", "NA", "'=SUM(A1)", "[bold]$_$é"]
    assert output.id.tolist() == ["01", "-2", "'@x", "'-x"]
    probabilities = output[[f"probability_{label}" for label in LABELS]].to_numpy()
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_predict_json_does_not_escape_labels(blobs_run):
    create_blobs(4, seed=1).to_csv("new.csv")
    assert run_for_json("predict", blobs_run.model, "new.csv")["predictions"] == LABELS


def test_predict_accepts_an_unseen_category(mixed_run, mixed_table):
    features = mixed_table.drop(columns="kind").replace("smooth", "waxy")
    features.to_csv("new.csv", index=False, header=False)
    predictions = run_for_json("predict", mixed_run.model, "new.csv")["predictions"]
    assert np.mean(predictions == mixed_table.kind) > 0.9


def test_predict_warns_about_a_column_in_other_units(blobs_run):
    table = create_blobs(20, seed=1)
    table.assign(a=100 * table["a"]).to_csv("rescaled.csv")
    result = run_successfully("predict", blobs_run.model, "rescaled.csv")
    assert "Note: The column 'a' lies far outside" in result.err


def test_predict_preserves_the_mode_of_its_output_file(blobs_run):
    output_path = Path("out.csv")
    output_path.touch(mode=0o600)
    run_successfully("predict", blobs_run.model, blobs_run.data, "-o", output_path)
    assert output_path.stat().st_size > 0
    assert output_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kind", FUNCTION_NAMES_BY_KIND)
def test_plot_writes_an_image(blobs_run, kind):
    run_successfully("plot", blobs_run.model, blobs_run.data, "--kind", kind, "--max-rows", 20)
    assert plt.imread(f"blobs-{kind}.png")[..., :3].std() > 0.05


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv", "absent.csv does not exist"),
        ("train t.csv", "--target. The columns of t.csv are 'a', 'b c', 'kind'"),
        ("train t.csv --target a --ignore kind", "40 different labels"),
        ("train t.csv --target kind --classes NA", "two classes"),
        ("train t.csv --target kind --classes NA,cat", "names 'cat'"),
        ("train t.csv --target kind --class-weight cat=2", "Received: 'cat=2'"),
        ("train t.csv --target kind -o t.csv", "also an input"),
        ("train iris -o absent/m.keras", "Cannot write absent/m.keras"),
        ("train t.csv --target kind --no-header", "no column named 'kind'"),
        ("train t.csv --target kind --delimiter ;", "columns are 'a,b c,kind'"),
        ("train t.csv --target kind --delimiter ab", "not tab, space or a delimiter"),
        ("train t.csv --target kind --sheet one", "--sheet applies only to an Excel workbook"),
        ("train t.csv --target kind --categorical d", "no column named 'd'"),
        ("train iris -o m.h5", "ends in .keras"),
        ("train iris -o .", "is a directory"),
        ("train iris --shots 0", "not a positive integer"),
        ("train iris --engine aer", "none of native"),
        ("train iris --dry-run", "--dry-run needs --engine ibm:NAME"),
        ("evaluate absent.keras iris", "absent.keras"),
        ("evaluate MODEL iris", "no column named 'a', 'b c'"),
        ("evaluate MODEL other.csv", "has the label 'cat'"),
        ("evaluate MODEL t.csv --engine cirq --noise ionq-aria", "native engine"),
        ("evaluate MODEL t.csv --noise depolarise", "depolarize:0.01"),
        ("predict MODEL t.csv -o ./t.csv", "also an input"),
        ("predict MODEL t.csv -o MODEL", "also an input"),
        ("plot MODEL --kind confusion", "needs labelled DATA"),
        ("plot MODEL -o picture.doc", "such as .png"),
    ],
)
def test_invalid_command_fails_before_any_work(blobs_run, command, message):
    create_blobs(40, seed=3).to_csv("t.csv", index=False)
    Path("other.csv").write_text("a,b c,kind\n1,2,cat\n")
    expected_files = {path: path.read_bytes() for path in Path().iterdir()}
    argv = [blobs_run.model if word == "MODEL" else word for word in command.split()]
    with record_calls("fit") as fit_calls, record_calls("predict") as predict_calls:
        result = run_command(*argv)
    assert result.status in (1, 2)
    assert message in result.err
    assert not result.out
    assert not fit_calls + predict_calls
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected_files


def test_help_imports_no_large_library():
    process = start_process("main(); sys.exit(' '.join(sys.modules))", "train", "--help")
    stdout, module_names = process.communicate()
    assert b"--target" in stdout
    assert not {b"keras", b"cirq", b"pandas"} & set(module_names.split())


@pytest.mark.slow
def test_broken_pipe_exits_with_141_and_empty_stderr(blobs_run, tmp_path):
    data_path = tmp_path / "many.csv"
    create_blobs(20_000, seed=4).to_csv(data_path)
    with start_process("sys.exit(main())", "predict", blobs_run.model, data_path) as process:
        header = process.stdout.readline().decode()
        process.stdout.close()
        assert process.stderr.read().decode() == ""
    assert header.startswith("prediction,probability_007,")
    assert process.returncode == 141
