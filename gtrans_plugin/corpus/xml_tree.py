"""A whole XML file as a tree. Nothing is fetched, and no entity is expanded."""

import re
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ..text.encodings import LINE_END, FileError, decode

_DECLARATION = re.compile(r"\s*<\?xml\s[^<>]*\?>\s*")
_ENCODING = re.compile(rb"""\s*<\?xml\s[^<>]*?encoding\s*=\s*["'](?!UTF-16)([\w.:-]+)""", re.IGNORECASE)


class XmlFile:
    def __init__(self, data: bytes | str) -> None:
        declared = _ENCODING.match(data) if isinstance(data, bytes) else None
        self._file = decode(data, declared[1].decode() if declared else None)
        found = _DECLARATION.match(self._file.text)
        self._declaration = found[0] if found else ""
        body = LINE_END.sub("\n", re.sub(r"[^\r\n]", "", self._declaration) + self._file.text[len(self._declaration) :])
        if entity := re.search(r"<!ENTITY\s+(?:%\s+)?([^\s>]{1,40})", body[body.find("<!DOCTYPE") :]):
            line = 1 + body.count("\n", 0, body.find("<!DOCTYPE") + entity.start())
            raise FileError(f"it declares the entity &{entity[1]};, and entities are not expanded", line)
        parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, strip_cdata=False)
        try:
            self.root = etree.fromstring(body.encode(), parser)
        except etree.XMLSyntaxError as error:
            cause = re.sub(r", line \d+, column \d+$", "", error.msg or "it is empty")
            raise FileError(f"not well-formed XML: {' '.join(cause.split())}", error.lineno) from None

    def to_bytes(self) -> bytes:
        """The tree as it is now, with the declaration, the encoding and the line ends that the file had."""
        file = self._file
        body = etree.tostring(self.root.getroottree(), encoding="unicode").replace("\n", file.line_end)
        return file.encode(self._declaration + body + file.text[len(file.text.rstrip()) :], "xmlcharrefreplace")


def local_name(element: Any) -> str:
    """Without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""
