"""The one reader and writer of the text in `nf_request`, `nf_plan` and `nf_reserved`, format version 1.

Each is a list of `key=value` fields. Keys and values are percent-encoded, so that no comma, quote or semicolon of a
user's reaches an accounting record or the way that PBS splits a resource list. `job/stored.py` says what they mean.

The top of the hook script and the execution hosts use this module, where each event may start a new Python. So it
imports nothing until it meets a text that has to be encoded or decoded.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, List, Optional, Tuple

STORED_VERSION = "1"


class StoredFields:
    """The fields of one stored text, in their order. A key may be repeated.

    >>> request = request_fields("v=1&select=2:ncpus=4&filter=a==1&filter=b==%222%22")
    >>> request.get("select"), request.get_all("filter")
    ('2:ncpus=4', ['a==1', 'b=="2"'])
    >>> request.with_values(filter=None, wait=60).text
    'v=1&select=2:ncpus=4&wait=60'

    Reading never fails: a text that is damaged, or from a later release, gives whatever fields it has.
    """

    def __init__(self, text: str, separator: str, readable: str) -> None:
        self.text = text
        self._separator = separator
        self._readable = readable

    @property
    def is_of_our_version(self) -> bool:
        """Whether this release knows what the fields mean."""
        return self.pairs()[0] == ("v", STORED_VERSION)

    def pairs(self) -> "List[Tuple[str, str]]":
        """Each key with its value, decoded."""
        fields = (field.partition("=") for field in self.text.split(self._separator))
        return [(_percent_decoded(key), _percent_decoded(value)) for key, _, value in fields]

    def get(self, key: str) -> "Optional[str]":
        """The last value of this key, or None if it has none."""
        values = self.get_all(key)
        return values[-1] if values else None

    def get_all(self, key: str) -> "List[str]":
        """Every value of this key."""
        return [value for each, value in self.pairs() if each == key]

    def under(self, prefix: str) -> "List[Tuple[str, str]]":
        """The fields whose keys have this prefix, without it: `under("same.")` reads `same.switch=sw1` as switch."""
        return [(key[len(prefix) :], value) for key, value in self.pairs() if key.startswith(prefix)]

    def with_pairs(self, pairs: "Iterable[Tuple[str, object]]") -> "StoredFields":
        """A copy with these fields at its end. One whose value is None is left out."""
        from urllib.parse import quote

        added = [f"{quote(key, '')}={quote(str(value), self._readable)}" for key, value in pairs if value is not None]
        return self._with_fields([self.text, *added])

    def with_values(self, **values: object) -> "StoredFields":
        """A copy in which these keys have these values, or with None are gone. The rest stays letter for letter."""
        kept = [field for field in self.text.split(self._separator) if field.partition("=")[0] not in values]
        return self._with_fields(kept).with_pairs(values.items())

    def _with_fields(self, fields: "List[str]") -> "StoredFields":
        return StoredFields(self._separator.join(fields), self._separator, self._readable)


def request_fields(stored: object = None) -> StoredFields:
    """Read the value of `nf_request` or `nf_reserved`. If there is none, it has only the version."""
    return StoredFields(str(stored or f"v={STORED_VERSION}"), "&", " !()*+/:<=>@[]{|}")


def plan_fields(stored: object = None) -> StoredFields:
    """Read the value of `nf_plan`, like `request_fields`. It goes through qalter, which refuses `&`."""
    return StoredFields(str(stored or f"v={STORED_VERSION}"), "/", "")


def _percent_decoded(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text)
