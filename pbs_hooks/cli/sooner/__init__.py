"""What would start sooner: small changes to a waiting job's request, each tried as if it were submitted.

`draft` holds a request, `changes` thinks of changes to it, `trials` and `order` judge one,
and `search` picks the best.
"""

from .draft import Draft
from .search import Suggestion, suggestions
from .trials import Waiting

__all__ = ["Draft", "Suggestion", "Waiting", "suggestions"]
