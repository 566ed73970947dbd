"""The documentation's examples run, its links resolve, and the public API is documented."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import qc_keras

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORY = Path(qc_keras.__file__).parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCTEST_MODULES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]

#: Suffixes of the names of classes whose constructors users do not call.
_INTERNAL_CONSTRUCTORS = (
    "Comparison",
    "Export",
    "Quote",
    "Error",
    "Warning",
    "DeviceEngine",
    "CircuitEngine",
)

requires_docs = pytest.mark.skipif(not (ROOT / "docs").exists(), reason="requires docs/")


def extract_examples(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def create_page_param(page):
    uses_tfq = re.search(r"TFQ\w*\(|tensorflow_quantum", "".join(extract_examples(page)))
    return pytest.param(page, id=page.name, marks=[pytest.mark.tfq] if uses_tfq else [])


def iter_public_objects():
    """Yield the qualified name and the object of each entry and member in the API reference."""
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name, members in re.findall(r"^::: (\S+)\n(?:.*members: \[(.*)\])?", text, re.MULTILINE):
        public_object = pkgutil.resolve_name(name)
        yield name, public_object
        for member in filter(None, members.split(", ")):
            yield f"{name}.{member}", getattr(public_object, member)


def list_required_docstring_entries(function):
    signature = inspect.signature(function)
    variadic_kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    entries = [
        f" {name}: "
        for name, parameter in signature.parameters.items()
        if name != "self" and parameter.kind not in variadic_kinds
    ]
    if inspect.isroutine(function) and signature.return_annotation is not None:
        entries.append("Returns:")
    return entries


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [create_page_param(page) for page in PAGES if extract_examples(page)]
)
def test_page_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in extract_examples(page):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("module_name", DOCTEST_MODULES)
def test_doctests_pass(module_name):
    results = doctest.testmod(importlib.import_module(module_name))
    assert results.attempted > 0
    assert results.failed == 0


@requires_docs
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@requires_docs
def test_public_docstrings_describe_arguments_and_return_values():
    missing_entries = []
    for name, public_object in iter_public_objects():
        if not callable(public_object) or name.endswith(_INTERNAL_CONSTRUCTORS):
            continue
        docstring = public_object.__doc__ or ""
        has_keras_arguments = docstring.startswith("As in Keras")
        for entry in list_required_docstring_entries(public_object):
            if entry not in docstring and not (has_keras_arguments and entry != "Returns:"):
                missing_entries.append((name, entry))
    assert missing_entries == []
