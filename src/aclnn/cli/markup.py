"""Builds HTML and XML as trees, so that whatever a trace holds stays text."""

from xml.etree.ElementTree import Element, SubElement

from aclnn.cli.display import GLUE
from aclnn.cli.errors import plain


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    """An underscore in an attribute's name is a hyphen, or nothing at its end."""
    named = {name.rstrip("_").replace("_", "-"): _printable(str(value)) for name, value in attributes.items()}
    child = SubElement(parent, tag, named)
    child.text = _printable(text)
    return child


def _printable(text: str) -> str:
    return plain(text.replace(GLUE, " "))
