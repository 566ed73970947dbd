"""The paper's experiments, compared with TensorFlow Quantum and classical baselines."""

#: Each script is a module that defines `run_experiment(store)`, and has one JSON file.
SCRIPTS = (
    "accuracy",
    "iris",
    "iris_factors",
    "learning",
    "binary_mnist",
    "multiclass_mnist",
    "devices",
    "noise",
    "ising",
    "ablations",
)
