"""The site's config: JSON, format version 1."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any, Collection, Dict, List, Optional, Tuple

import attr

from nodefilter import Error, parse
from nodefilter.aliases import aliases_used
from nodefilter.errors import did_you_mean, excerpt
from nodefilter.grammar import KEYWORDS
from nodefilter.syntax import alternatives
from placement.capacity.cluster import Cluster
from placement.capacity.required import EVERY_QUEUE, requiring, spelt_out
from placement.capacity.user_cap import CapRules
from placement.request.chunk_filter import ChunkFilter, keeping_off
from placement.request.layout import OVERSUBSCRIPTION
from placement.tags.ahead import Sets, sets_ahead
from placement.tags.allocator import Limits

VERSION = 1
_MOST_DIGITS = 20
_ALIAS_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_FEATURES = ("same", "else", "ranks")
_WORDS = {"no_match": ("reject", "queue"), "layout.oversubscription": OVERSUBSCRIPTION}
_LARGEST_NUMBER = 10**8
_LARGEST = {
    "version": 1000,
    # PBS prints a hook's freq into a buffer of four digits.
    "period": 9999,
    "limits.sets": 1000,
    "limits.sets_per_user": 1000,
    "user_cap.floor_percent": 100,
    "user_cap.ceiling_percent": 100,
}
_MOST_SPARE_FILTERS = 8
_NOT_IN_JSON = " It takes no comment, no ``` line, and no comma before a closing bracket or brace."


@attr.frozen
class LayoutRules:
    """The config's `layout`: who gets the defaults for cores and threads, and what happens if they do not fit."""

    plain_jobs: bool = False
    oversubscription: str = "allow"


@attr.frozen
class Switch:
    """A section of the config that only turns a policy on or off."""

    enabled: bool = False


@attr.frozen
class Confinement:
    """The config's `confinement`: whether jobs are pinned to their cores, and a limit on their CPU time."""

    enabled: bool = False
    cpu_seconds_per_core: Optional[int] = None


@attr.frozen
class SpareRules:
    """The config's `spare`: the vnodes that jobs keep off unless they need them."""

    filters: Tuple[str, ...] = ()
    plain_jobs: bool = False


@attr.frozen
class Access:
    """The config's `access`: who may use filters and layout keys. If all three are empty, everyone may."""

    users: Tuple[str, ...] = ()
    groups: Tuple[str, ...] = ()
    queues: Tuple[str, ...] = ()


@attr.frozen
class Config:
    """The site's config. docs/config.md describes each key."""

    aliases: Dict[str, str] = attr.Factory(dict)
    no_match: str = "reject"
    autoscaler: bool = False
    period: int = 15
    retire_after: int = 3600
    limits: Limits = Limits()
    layout: LayoutRules = LayoutRules()
    environment: Switch = Switch(True)
    confinement: Confinement = Confinement()
    report: Switch = Switch()
    user_cap: CapRules = CapRules()
    spare: SpareRules = SpareRules()
    require: Dict[str, str] = attr.Factory(dict)
    access: Access = Access()
    features: Dict[str, bool] = attr.Factory(lambda: dict.fromkeys(_FEATURES, True))

    def keeping_off_spare(self, is_plain_job: bool) -> Tuple[ChunkFilter, ...]:
        """For each of `spare.filters` that applies, the filter of the other vnodes."""
        if is_plain_job and not self.spare.plain_jobs:
            return ()
        return tuple(keeping_off(text, self.aliases) for text in self.spare.filters)

    def applied_to(self, cluster: Cluster) -> Cluster:
        """The cluster with the filters of `require` on its queues. It is the same object if it has them already."""
        return requiring(cluster, tuple(self.require.items()), tuple(self.aliases.items()))

    def tags_ahead(self, cluster: Cluster) -> Sets:
        """The sets that are to have a tag at all times. Among them are those of the aliases and the queues' filters."""
        cluster = self.applied_to(cluster)
        spare = self.keeping_off_spare(is_plain_job=False)
        site_filters = []
        for texts in [
            *((name,) for name in self.aliases),
            *sorted({each.site_filters() for each in cluster.queues.values()}),
            *sorted({each.required for each in cluster.queues.values()}),
        ]:
            # `doctor` reports a queue's filter that is broken.
            with contextlib.suppress(Error):
                site_filters.append(ChunkFilter.of(texts, self.aliases))
        return sets_ahead(cluster, site_filters, spare)

    def to_json(self) -> str:
        """The config as a file has it, with every key."""
        return json.dumps({"version": VERSION, **attr.asdict(self)}, indent=2) + "\n"


def read_config_file(path: Path) -> Config:
    return read_config(path.read_text(encoding="utf-8-sig", errors="replace"))


def read_config(text: str) -> Config:
    """Read and check the text of a config. It raises `Error` with the key that is wrong."""
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_int=_read_int)
    except json.JSONDecodeError as error:
        hint = _NOT_IN_JSON if text.startswith(tuple("#/`,]}"), error.pos) else ""
        raise Error(f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).{hint}") from None
    except ValueError:
        # Once PBS has restarted Python 3.6, json raises the class of the earlier interpreter, and without a position.
        raise Error("not valid JSON.") from None
    except RecursionError:
        raise Error("brackets or braces are nested too deep.") from None
    _check_object("the config", data, ["version", *attr.fields_dict(Config)])
    if _whole("version", data.pop("version", VERSION)) != VERSION:
        raise Error(f"this release reads version {VERSION} of the config. Upgrade nodefilter, or correct 'version'.")
    config = Config(**{key: _value(key, value, getattr(Config(), key)) for key, value in data.items()})
    _check_spare(config)
    _check_require(config)
    _check_access(config.access)
    if config.autoscaler and config.no_match != "queue":
        raise Error('autoscaler needs "no_match": "queue".')
    if config.user_cap.floor_percent > config.user_cap.ceiling_percent:
        raise Error("user_cap.floor_percent must not be above user_cap.ceiling_percent.")
    return config


def _read_int(text: str) -> int:
    if len(text) > _MOST_DIGITS:
        raise Error(f"the number {excerpt(text, _MOST_DIGITS)} is too long for any key.")
    return int(text)


class _Object(Dict[str, Any]):
    """A JSON object with its keys in lower case. `spellings` has each as it was written."""

    def __init__(self) -> None:
        super().__init__()
        self.spellings: Dict[str, str] = {}


def _without_repeats(pairs: List[Tuple[str, Any]]) -> _Object:
    data = _Object()
    for key, value in pairs:
        if key.lower() in data:
            raise Error(f"'{excerpt(key)}' is given twice. Keep one.")
        data[key.lower()] = value
        data.spellings[key.lower()] = key
    return data


def _check_object(what: str, data: Any, keys: Collection[str] = ()) -> None:
    if not isinstance(data, dict):
        raise Error(f"{what} must be a JSON object, in braces.")
    for key in data:
        if keys and key not in keys:
            raise Error(f"unknown key '{excerpt(key)}' in {what}. {did_you_mean(key, keys)}")


def _value(name: str, value: Any, default: Any) -> Any:
    """Of the key `name`, such as `limits.sets`. It must be of the same type as the key's default."""
    if name == "aliases":
        return _aliases(value)
    if name == "require":
        return _require(value)
    if name == "features":
        return _section(name, value, default)
    if attr.has(type(default)):
        return type(default)(**_section(name, value, attr.asdict(default, recurse=False)))
    if isinstance(default, bool):
        return _truth(name, value)
    if isinstance(default, str):
        return _word(name, value)
    if isinstance(default, tuple):
        return _texts(name, value)
    return None if value is None and default is None else _whole(name, value)


def _section(name: str, data: Any, defaults: Dict[str, Any]) -> Dict[str, Any]:
    _check_object(name, data, defaults)
    given = {key: _value(f"{name}.{key}", value, defaults[key]) for key, value in data.items()}
    return {**defaults, **given}


def _whole(name: str, value: Any) -> int:
    most = _LARGEST.get(name, _LARGEST_NUMBER)
    if type(value) is not int or not 1 <= value <= most:
        raise Error(f"{name} must be a whole number from 1 to {most:,}, without quotes.")
    return value


def _truth(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise Error(f"{name} must be true or false, without quotes.")
    return value


def _word(name: str, value: Any) -> str:
    if value not in _WORDS[name]:
        *others, last = map(json.dumps, _WORDS[name])
        raise Error(f"{name} must be {', '.join(others)} or {last}.")
    return str(value)


def _texts(name: str, value: Any) -> Tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(each, str) and each.strip() for each in value):
        example = "ngpus>0" if name == "spare.filters" else "name"
        raise Error(f'{name} must be a list in brackets, with each item in quotes, such as ["{example}"].')
    return tuple(dict.fromkeys(map(str.strip, value)))


def _aliases(data: Any) -> Dict[str, str]:
    _check_object("aliases", data)
    for name, text in data.items():
        if not _ALIAS_NAME.fullmatch(name) or name in KEYWORDS:
            raise Error(f"'{excerpt(name)}' cannot name an alias. Use letters, digits, _ and -, and no keyword.")
        if not isinstance(text, str):
            raise Error(f"the alias '{name}' must be a filter in quotes.")
        try:
            parse(text)
        except Error as error:
            raise Error(f"the alias '{name}': {error}") from None
    aliases_used(map(parse, data), data)
    return dict(data)


def _require(data: _Object) -> Dict[str, str]:
    """Read `require`. Unlike our own keys, the names of queues keep their case, as they do in PBS."""
    _check_object("require", data)
    for key, text in data.items():
        if not isinstance(text, str) or not text.strip():
            raise Error(f'require.{excerpt(key)} must be a filter in quotes, such as "os_version>=8".')
        if key != EVERY_QUEUE and not set(key).isdisjoint(",*"):
            raise Error(
                f"require: '{excerpt(key)}' is not one queue. Give each a key of its own, or use \"*\" for all."
            )
    return {data.spellings[key].strip(): text.strip() for key, text in data.items()}


def _check_require(config: Config) -> None:
    for queue, text in config.require.items():
        try:
            spelt_out(text, config.aliases)
        except Error as error:
            raise Error(f"require.{excerpt(queue)}: {error}") from None


def _check_spare(config: Config) -> None:
    if len(config.spare.filters) > _MOST_SPARE_FILTERS:
        raise Error(f"spare.filters may have at most {_MOST_SPARE_FILTERS} filters. Join some with 'or'.")
    for text in config.spare.filters:
        try:
            if len(alternatives(parse(text))) > 1:
                raise Error("'else' makes no sense here. Use 'or'.")
            keeping_off(text, config.aliases)
        except Error as error:
            raise Error(f"spare.filters: {error}") from None


def _check_access(access: Access) -> None:
    for key, names in attr.asdict(access).items():
        for name in names:
            if not set(name).isdisjoint(",*"):
                raise Error(f"access.{key}: '{excerpt(name)}' is not one name. List each in quotes of its own.")
