"""The speed of omegaconf 2.0, which fairseq requires."""

from typing import Any


def copy_without_parent(stock: Any, node: Any, *args: Any) -> Any:
    """To copy one setting it copies the whole config, which costs each command a second. Later versions do not."""
    parent, copied = node.__dict__.get("_parent"), args[-1]
    if parent is None or id(parent) in copied:
        return stock(node, *args)
    copied[id(parent)] = parent
    try:
        return stock(node, *args)
    finally:
        del copied[id(parent)]
