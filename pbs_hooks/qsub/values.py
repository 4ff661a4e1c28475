"""What qsub and the server take as the value of each option, and of each type of resource."""

import os
import re
from typing import Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, did_you_mean, excerpt

_WORD = r"[!\"$-?A-~]+"  # Printable, without a space, # or @.
_AT_HOST = rf"{_WORD}(?:@{_WORD})?"
_DEPENDENCY = re.compile(
    r"(?:on|synccount)(?::[^:]+)+|(?:(?:after|before)(?:ok|notok|any)?|syncwith|runone)((?::[0-9]+(?:\[\])?(?:[.@][^:\s]+)?)+)"
)
_DATE = re.compile(
    r"(?:(?:(?:[0-9]{2}){0,2}(?:0[1-9]|1[0-2]))?(?:0[1-9]|[12][0-9]|3[01]))?(?:[01][0-9]|2[0-3])[0-5][0-9](?:\.[0-5][0-9])?"
)
_RANGE = re.compile(r"([0-9]{1,18})-([0-9]{1,18})(?::0*([1-9][0-9]{0,17}))?(?:%[0-9]{1,18})?")
# A value runs up to the last comma before the next =.
_ATTRIBUTE = re.compile(r"""\s*([^\s=,][^\s=]*)\s*=\s*("[^"]*"|'[^']*'|[^=]*?)\s*(?:,(?=[^,=]*=)|(?<!,)$)""")


@attr.frozen
class _Rule:
    """A test of a value. If it fails, the message says "Write" and then the `advice`."""

    holds: Callable[[str], object]
    advice: str


def _matching(pattern: str, advice: str) -> _Rule:
    return _Rule(re.compile(pattern).fullmatch, advice)


def _list_of(pattern: str, advice: str, *, one_for_each_host: bool) -> _Rule:
    item = re.compile(pattern)

    def holds(text: str) -> bool:
        items = [each.strip() for each in text.split(",")]
        hosts = {each.partition("@")[2] for each in items}
        return all(map(item.fullmatch, items)) and (len(hosts) == len(items) or not one_for_each_host)

    return _Rule(holds, advice)


def subjobs(text: str) -> Optional[int]:
    """Return how many subjobs a value of -J makes, or None if qsub would refuse it.

    >>> subjobs("1-10:2")
    5
    """
    found = _RANGE.fullmatch(text)
    if not found:
        return None
    first, last, step = map(int, found.groups("1"))
    return (last - first) // step + 1 if first < last else None


def _is_priority(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?[0-9]{1,9}", text)) and -1024 <= int(text) <= 1023


def _can_be_exported(text: str) -> bool:
    unquoted = re.sub(r"""\\.|"[^"]*"|'[^']*'""", "_", text)
    variables = [each.partition("=") for each in unquoted.split(",")]
    if text.endswith(","):
        variables.pop()
    has_values = all(
        name and (equals or name in os.environ or name.startswith("PBS_O_")) for name, equals, _ in variables
    )
    return not text or (has_values and set(unquoted).isdisjoint("\"'"))


_ANYTHING = _Rule(lambda _: True, "")
_NUMBER = _matching("[+-]?[0-9]+", "a whole number")
_COUNT = _matching(r"\+?[0-9]+", "a whole number")
_BOOLEAN = _matching("[TtYy1FfNn0]|TRUE|[Tt]rue|FALSE|[Ff]alse", "true or false")
_TRUE_OR_FALSE = _matching("(?i)true|false", "true or false")
_NAME = _matching("[A-Za-z0-9_+.-]{1,230}", "a name of at most 230 letters, digits and _ + . -")
_PATH = _matching(r"\s*(?:(?:[A-Za-z0-9.-]*[:/])[ -~]*|[!-9;-~][ -9;-~]*)", "a path in ASCII, or host:path")
_STAGED = _list_of(r"[^@]+@[!-9;-?A-~]+:[^@]+", "local@host:remote", one_for_each_host=False)
_RESOURCE_TYPES: Mapping[str, _Rule] = {
    "duration": _matching(r"(?:[0-9]+:){0,2}[0-9]+(?:\.[0-9]*)?|(?:[0-9]+:){1,2}", "a time, such as 01:30:00"),
    "size": _matching("[0-9]+[kKmMgGtTpP]?[bBwW]?", "a whole number, such as 1536mb"),
    "count": _COUNT,
    "long": _matching("[+-]?[0-9]*", "a whole number"),
    "float": _matching(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", "a number"),
    "boolean": _BOOLEAN,
}
_OPTIONS: Mapping[str, _Rule] = {
    "-a": _Rule(_DATE.fullmatch, "[[[[CC]YY]MM]DD]hhmm[.SS], such as 1730"),
    "-c": _matching(r"\s*(?:[nscw]|[cw]=0*[1-9][0-9]*)", "n, s, c, w, c=MINUTES or w=MINUTES"),
    "-e": _PATH,
    "-j": _matching("oe|eo|n", "oe, eo or n"),
    "-J": _Rule(subjobs, "FIRST-LAST[:STEP][%MOST] with at least two numbers, such as 1-10"),
    "-k": _matching("d*[oe][oed]*|d*n[nd]*", "o, e, oe, oed or n"),
    "-m": _matching(r"\s*(?:n|(?!j$)[abej]+)", "n, or some of a, b and e, as in abe"),
    "-M": _list_of(_AT_HOST, "addresses with commas between them", one_for_each_host=False),
    "-N": _NAME,
    "-o": _PATH,
    "-p": _Rule(_is_priority, "a number from -1024 to 1023"),
    "-P": _matching(r'[^][/";:|<>+,?*]*', 'a name without / [ ] " ; : | < > + , ? *'),
    "-q": _matching(rf"\s*(?:(?![^@]{{16}}){_WORD})?(?:@{_WORD})?", "a queue's name, of at most 15 characters"),
    "-r": _matching("[yn]", "y or n"),
    "-R": _matching("[oe]+", "o, e or oe"),
    "-S": _list_of(f"(?=/){_AT_HOST}", "a whole path, such as /bin/bash", one_for_each_host=True),
    "-u": _list_of(_AT_HOST, "a user's name", one_for_each_host=True),
    "-v": _Rule(_can_be_exported, "NAME=VALUE, or the name of a variable that is exported, with commas between them"),
}
_ATTRIBUTES: Mapping[str, _Rule] = {
    "block": _TRUE_OR_FALSE,
    "create_resv_from_job": _BOOLEAN,
    "depend": _list_of(_DEPENDENCY.pattern, "a type and job ids, such as afterok:123", one_for_each_host=False),
    "group_list": _list_of(_AT_HOST, "a group's name", one_for_each_host=True),
    "interactive": _TRUE_OR_FALSE,
    "max_run_subjobs": _COUNT,
    "no_stdio_sockets": _BOOLEAN,
    "release_nodes_on_stageout": _BOOLEAN,
    "run_count": _COUNT,
    "sandbox": _matching("(?i)HOME|O_WORKDIR|PRIVATE", "HOME, O_WORKDIR or PRIVATE"),
    "stagein": _STAGED,
    "stageout": _STAGED,
    "tolerate_node_failures": _matching("all|job_start|none", "all, job_start or none"),
    "umask": _NUMBER,
    # These have options of their own too.
    "Account_Name": _ANYTHING,
    "Checkpoint": _OPTIONS["-c"],
    "Error_Path": _PATH,
    "Execution_Time": _NUMBER,
    "Hold_Types": _matching("u+|n+", "u or n"),
    "Job_Name": _NAME,
    "Join_Path": _OPTIONS["-j"],
    "Keep_Files": _OPTIONS["-k"],
    "Mail_Points": _OPTIONS["-m"],
    "Mail_Users": _OPTIONS["-M"],
    "Output_Path": _PATH,
    "Priority": _OPTIONS["-p"],
    "project": _OPTIONS["-P"],
    "Remove_Files": _OPTIONS["-R"],
    "Rerunable": _BOOLEAN,
    "Shell_Path_List": _OPTIONS["-S"],
    "User_List": _OPTIONS["-u"],
    "Variable_List": _ANYTHING,
}


def is_of_type(resource_type: str, text: str) -> bool:
    """Say whether PBS takes the text as a value of a type such as "size" or "duration". Any text is a string."""
    return bool(_RESOURCE_TYPES.get(resource_type, _ANYTHING).holds(text))


def check_resource(name: str, resource_type: str, text: str) -> None:
    """Raise `Error`, with advice on what to write, if PBS would refuse the text as a value of this resource."""
    if not is_of_type(resource_type, text):
        raise Error(f"PBS would refuse {name}={excerpt(text)}. Write {_RESOURCE_TYPES[resource_type].advice}.")


def check_options(given: Sequence[Tuple[str, str]], script_name: str) -> None:
    """Raise `Error` if qsub would refuse an option's value, options that conflict, or the script's name as a job name.

    `given` has the options with their values, in the order of precedence.
    """
    for option, value in given:
        rule = _OPTIONS.get(option, _ANYTHING)
        if not rule.holds(value):
            raise Error(f"qsub would refuse the illegal {option} value '{excerpt(value)}'. Write {rule.advice}.")
    attributes = attributes_in(given)
    options = dict(given)
    if "-N" not in options and script_name and not _NAME.holds(script_name):
        raise Error(f"qsub would refuse '{excerpt(script_name)}' as the job's name. Give -N with {_NAME.advice}.")
    for conflict in _conflicts(options, attributes):
        raise Error(f"qsub would refuse {conflict}.")


def attributes_in(given: Sequence[Tuple[str, str]]) -> Dict[str, str]:
    """Collect the attributes that the -W options set, by their names in lower case. The first value of each wins.

    Raises `Error` for an unknown attribute or an illegal value.

    >>> attributes_in([("-q", "debug"), ("-W", "depend=afterok:7,umask=022")])
    {'depend': 'afterok:7', 'umask': '022'}
    """
    rules = {name.lower(): rule for name, rule in _ATTRIBUTES.items()}
    attributes: Dict[str, str] = {}
    for text in (value for option, value in given if option == "-W"):
        for name, value in _split_attributes(text):
            rule = rules.get(name.lower())
            if rule is None:
                advice = did_you_mean(name, filter(str.islower, _ATTRIBUTES))
                raise Error(f"PBS would refuse the unknown attribute '{excerpt(name)}' in -W. {advice}")
            if not rule.holds(value):
                raise Error(
                    f"qsub would refuse the illegal -W value {excerpt(f'{name}={value}')}. Write {rule.advice}."
                )
            attributes.setdefault(name.lower(), value)
    return attributes


def depended_on(depend: str) -> List[str]:
    """Return the job ids in a well-formed value of `depend`.

    >>> depended_on("afterok:7:8,afterany:9.server")
    ['7', '8', '9.server']
    """
    found = (_DEPENDENCY.fullmatch(each.strip()) for each in depend.split(","))
    return [name for each in found if each and each.group(1) for name in each.group(1)[1:].split(":")]


def _split_attributes(text: str) -> Iterator[Tuple[str, str]]:
    position = 0
    while True:
        found = _ATTRIBUTE.match(text, position)
        if not found:
            raise Error(f"qsub would refuse the illegal -W value '{excerpt(text)}'. Write NAME=VALUE.")
        yield found.group(1), found.group(2).strip("\"'")
        position = found.end()
        if position == len(text):
            return


def _conflicts(options: Mapping[str, str], attributes: Mapping[str, str]) -> Iterator[str]:
    is_array = "-J" in options
    is_interactive = "-I" in options or attributes.get("interactive", "").lower() == "true"
    if is_array and is_interactive:
        yield "an interactive array"
    if is_array and options.get("-r") == "n":
        yield "-r n for an array"
    if "max_run_subjobs" in attributes and "%" in options.get("-J", ""):
        yield "max_run_subjobs beside a % in -J"
    if "max_run_subjobs" in attributes and not is_array:
        yield "max_run_subjobs for a job that is no array"
    if "j" in options.get("-m", "") and not is_array:
        yield "-m j for a job that is no array"
    if "-X" in options and not (is_interactive and "DISPLAY" in os.environ):
        yield "-X without -I and a DISPLAY"
