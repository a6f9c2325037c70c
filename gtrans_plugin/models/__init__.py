"""One file for each family of models, over the parts that they share."""

from .admin import AdminModel
from .gtrans import GTransModel

__all__ = ["AdminModel", "GTransModel"]
