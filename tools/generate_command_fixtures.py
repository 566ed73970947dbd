"""Save a model with `qc-keras train`, as a fixture for `tests/compatibility`.

Run `python tools/generate_command_fixtures.py FORMAT DIRECTORY`, where DIRECTORY contains the
`qc_keras` package that writes that format of the estimator's record. A JSON file records what the
same package predicts and scores. An existing fixture is never overwritten.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "commands"
ROW_COUNT = 48


def create_table() -> pd.DataFrame:
    """Return a table with each kind of column, and categories that differ only in spelling."""
    rng = np.random.default_rng(0)
    labels = np.arange(ROW_COUNT) % 3
    table = pd.DataFrame({"id": range(ROW_COUNT)})
    table["width"] = (labels + rng.normal(size=ROW_COUNT)).round(2)
    table["height"] = (labels + rng.normal(size=ROW_COUNT)).round(2)
    table["depth"] = rng.choice(["1.5", "2", "NA", "-0.0", ""], ROW_COUNT)
    table["genotype"] = rng.choice(["AA", "Aa", "aa", "b", "3.1", "3.10", "?", ""], ROW_COUNT)
    table["share"] = rng.choice(["10%", "20%"], ROW_COUNT)
    table["kind"] = np.array(["ant", "bee", "007"])[labels]
    return table


def run_command(package_directory: Path, *argv: str) -> Any:
    """Run a command of that package in the fixtures' directory, and parse its output."""
    script = "import sys; from qc_keras.cli import main; sys.exit(main())"
    result = subprocess.run(
        [sys.executable, "-c", script, *argv, "--json"],
        cwd=OUTPUT_DIRECTORY,
        env=os.environ | {"PYTHONPATH": str(package_directory.resolve())},
        check=True,
        stdout=subprocess.PIPE,
    )
    return json.loads(result.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", type=int)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    model_path = OUTPUT_DIRECTORY / f"format_{args.format}.keras"
    if model_path.exists():
        parser.error(f"{model_path} exists.")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    if not (OUTPUT_DIRECTORY / "table.csv").exists():
        create_table().to_csv(OUTPUT_DIRECTORY / "table.csv", index=False)

    options = ["--target", "kind", "--encoding", "dual", "--states", "1", "--epochs", "8"]
    if args.format == 1:  # it has neither categories nor missing values
        options += ["--features", "width,height"]
    run_command(args.directory, "train", "table.csv", "-o", model_path.name, *options)
    expected = {
        command: run_command(args.directory, command, model_path.name, "table.csv")
        for command in ("predict", "evaluate")
    }
    model_path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
