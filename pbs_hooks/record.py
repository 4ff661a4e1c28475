"""The original request as a job keeps it in `nf_request`, format version 1.

It reads `v=1&select=...&filter=...&alias.NAME=...`. Values are percent-encoded, so that no comma, quote
or semicolon of a user's reaches an accounting record or the way that PBS splits a resource list.
"""

from typing import Optional
from urllib.parse import quote, unquote

import attr

from nodefilter.errors import Error
from placement.request import Request

VERSION = "1"
_READABLE = " !()*+/:<=>@[]{|}"
_ALIAS = "alias."


@attr.frozen
class Record:
    """`wait` is the Execution_Time that we set, and `start` the one that the owner had asked for."""

    request: Request
    wait: Optional[int] = None
    start: Optional[int] = None

    def encode(self) -> str:
        pairs = [
            ("v", VERSION),
            ("select", self.request.select),
            *(("filter", text) for text in self.request.filters),
            *((_ALIAS + name, text) for name, text in self.request.aliases),
            ("wait", self.wait),
            ("start", self.start),
        ]
        return "&".join(f"{key}={quote(str(value), _READABLE)}" for key, value in pairs if value is not None)

    @classmethod
    def decode(cls, text: str) -> "Record":
        pairs = [(key, unquote(value)) for key, _, value in (pair.partition("=") for pair in text.split("&"))]
        fields = dict(pairs)
        times = [fields.get("wait"), fields.get("start")]
        if fields.get("v") != VERSION or not all(time is None or time.isdigit() for time in times):
            raise Error("the job's stored request is damaged, or from a later release of nodefilter.")
        request = Request(
            fields.get("select"),
            tuple(value for key, value in pairs if key == "filter"),
            tuple((key[len(_ALIAS) :], value) for key, value in pairs if key.startswith(_ALIAS)),
        )
        return cls(request, *(None if time is None else int(time) for time in times))
