"""The filter language. Only the names in `__all__` are public."""

from .errors import Error, FilterError
from .parser import parse
from .syntax import Filter

__version__ = "0.4.0"
__all__ = ["Error", "Filter", "FilterError", "parse"]
