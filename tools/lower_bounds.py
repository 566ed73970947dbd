"""Print each user-facing dependency pinned to its lower bound, in requirements-file format."""

import re
import tomllib
from pathlib import Path

PYPROJECT_PATH = Path(__file__).parents[1] / "pyproject.toml"
#: `tfq` is omitted, because TensorFlow Quantum has higher lower bounds of its own.
EXTRAS = ("ibm", "ionq", "jax", "torch", "test")


def pin_to_lower_bound(requirement: str) -> str:
    """Convert `name>=version,...` to `name==version`."""
    match = re.match(r"([\w.\[\]-]+)>=([\w.]+)", requirement)
    if match is None:
        raise ValueError(
            f"`requirement` must start with `name>=version`. Received: requirement={requirement!r}"
        )
    return f"{match[1]}=={match[2]}"


def read_requirements() -> list[str]:
    """Read the base dependencies and those of `EXTRAS` from pyproject.toml."""
    project = tomllib.loads(PYPROJECT_PATH.read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in EXTRAS:
        requirements += project["optional-dependencies"][extra]
    return requirements


if __name__ == "__main__":
    for requirement in read_requirements():
        print(pin_to_lower_bound(requirement))
