"""Generates every accuracy in the docs, and the figures, from the JSON files alone."""

import re
from pathlib import Path
from string import Template

from experiments import SCRIPTS
from experiments.report import accuracy_tables, claims, figures, tables
from experiments.report.catalog import Stores
from experiments.store import ResultStore

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_IMAGE_SUBDIRECTORY = "images/results"
_HEADLINE_PATTERN = re.compile(r"^\| MNIST, ten classes \|.*(\n\|.*)*", re.MULTILINE)


def load_stores(directory: Path) -> Stores:
    return {name: ResultStore.load(directory / f"{name}.json") for name in SCRIPTS}


def render_pages(stores: Stores) -> dict[str, str]:
    """Render each template, keyed by file name. Missing measurements are left blank."""
    fields = tables.render_fields(stores)
    fields |= claims.render_fields(stores)
    fields |= accuracy_tables.render_fields(stores["accuracy"])
    for name, figure in figures.FIGURES.items():
        image = f"![{figure.caption}]({_IMAGE_SUBDIRECTORY}/{name}.png)"
        fields[f"{name}_figure"] = image if figure.can_draw(stores) else ""
    return {
        path.name: Template(path.read_text(encoding="utf-8")).substitute(fields)
        for path in sorted(_TEMPLATE_DIRECTORY.glob("*.md"))
    }


def replace_headline_table(readme: str, stores: Stores) -> str:
    return _HEADLINE_PATTERN.sub(accuracy_tables.render_headline(stores["accuracy"]), readme)


def write_report(
    results_directory: Path, docs_directory: Path, readme_path: Path | None
) -> list[Path]:
    """Write the figures, the pages and the README's table, and return the text files' paths."""
    stores = load_stores(results_directory)
    if not any(store.tasks for store in stores.values()):
        raise ValueError(f"{results_directory} contains no results.")
    image_directory = docs_directory / _IMAGE_SUBDIRECTORY
    image_directory.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.FIGURES.items():
        if figure.can_draw(stores):
            figure.save(stores, image_directory / f"{name}.png")
    texts = {docs_directory / name: text for name, text in render_pages(stores).items()}
    if readme_path:
        texts[readme_path] = replace_headline_table(readme_path.read_text(encoding="utf-8"), stores)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return list(texts)
