"""The examples in the manual's pages."""

import re

from tests.support.homes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, page=None):
    texts = (file.read_text() for file in PAGES if page in (None, file.name))
    found = [block for text in texts for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.M)]
    assert found
    return found


def shape(document):
    """Its keys and the types of its values, all the way down. A list goes by its first item."""
    if isinstance(document, dict):
        return {key: shape(value) for key, value in document.items()}
    return [shape(item) for item in document[:1]] if isinstance(document, list) else type(document)
