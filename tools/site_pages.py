"""A MkDocs hook that adds the README and the changelog to the site."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_PAGE_BY_SOURCE = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, page in _PAGE_BY_SOURCE.items():
        text = (_ROOT / source).read_text(encoding="utf-8")
        text = text.replace("](docs/", "](")
        text = text.replace("](CHANGELOG.md)", "](changelog.md)")
        # These files are not part of the site, so their links become plain names.
        text = re.sub(r"\[([^\[\]]*)\]\((CITATION\.cff|CONTRIBUTING\.md)\)", r"`\2`", text)
        files.append(File.generated(config, page, content=text))
    return files
