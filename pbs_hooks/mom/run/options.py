"""The command line. argparse would take longer to import than a whole step takes to start."""

from typing import Dict, List, NamedTuple, Sequence, Tuple

from nodefilter.errors import excerpt

from .errors import StepError

USAGE = """\
usage: $NF_RUN [OPTIONS] PROGRAM...
       $NF_RUN --part ocean ./ocean : --part air ./air

Starts each rank of this job on its host, cores and GPUs, under the MPI on the PATH or with none.

  --part NAME  only the slots of that part, with ranks from 0
  -n N         a step of N ranks, which waits until that many slots are free
  --per-host   one process on each host, with all the job's cores and GPUs there, and no MPI
  --mpi none   no MPI
  --mpi PATH   this mpiexec in place of the one on the PATH
  --all-gpus   each rank sees all the job's GPUs on its host, and NF_GPUS has the numbers of its own
  --limit-mem  a rank that allocates more than its share of the chunk's mem fails
  --label      each line of output begins with its rank
  --dry-run    print each rank's host and the launcher's command, and start nothing

After pbs_release_nodes, eval "$($NF_RUN --refresh)" brings NF_RANKS and our files up to date.
"""
_FLAGS = ("--per-host", "--all-gpus", "--limit-mem", "--label", "--dry-run", "--refresh", "--help", "-h")
_WITH_VALUES = ("--part", "-n", "--mpi")


class Program(NamedTuple):
    """One program of a step. Without a number of `ranks` it has all the slots of its `part`, or of the job."""

    argv: List[str]
    part: str = ""
    ranks: int = 0


class Options(NamedTuple):
    """`mpi` is "none", the path of an mpiexec, or empty for the one on the PATH."""

    programs: List[Program]
    mpi: str = ""
    per_host: bool = False
    all_gpus: bool = False
    limit_mem: bool = False
    label: bool = False
    dry_run: bool = False
    refresh: bool = False
    help: bool = False


def read_options(words: Sequence[str]) -> Options:
    """Read the arguments. A colon begins the next program, and only `--part` and `-n` belong to one program alone."""
    programs = []
    given: Dict[str, str] = {}
    for section in _split_at_colons(words):
        own, argv = _read_section(section)
        programs.append(Program(argv, own.get("--part", ""), _count(own["-n"]) if "-n" in own else 0))
        given.update(own)
    options = Options(
        programs,
        mpi=given.get("--mpi", ""),
        per_host="--per-host" in given,
        all_gpus="--all-gpus" in given,
        limit_mem="--limit-mem" in given,
        label="--label" in given,
        dry_run="--dry-run" in given,
        refresh="--refresh" in given,
        help="--help" in given or "-h" in given,
    )
    if not options.help:
        _check(options)
    return options


def _split_at_colons(words: Sequence[str]) -> List[List[str]]:
    sections: List[List[str]] = [[]]
    for word in words:
        if word == ":":
            sections.append([])
        else:
            sections[-1].append(word)
    return sections


def _read_section(words: List[str]) -> Tuple[Dict[str, str], List[str]]:
    """Give the options before a program, and the program with its arguments."""
    given = {}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        name, value = _name_and_value(word)
        if name in _WITH_VALUES:
            given[name] = value if name != word else "".join(rest[:1])
            del rest[: name == word]
            if not given[name]:
                raise StepError(f"{name} needs a value. See $NF_RUN --help.")
        elif word in _FLAGS:
            given[word] = ""
        else:
            hint = "Write -n for the number of ranks" if word in ("-np", "--np") else "See $NF_RUN --help"
            raise StepError(f"there is no option '{excerpt(word)}'. {hint}.")
    return given, rest


def _name_and_value(word: str) -> Tuple[str, str]:
    if word.startswith("-n") and word[2:].isdecimal():
        return "-n", word[2:]
    name, _, value = word.partition("=")
    return name, value


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or not int(text):
        raise StepError(f"-n takes a number of ranks from 1 up, and not '{excerpt(text)}'.")
    return int(text)


def _check(options: Options) -> None:
    programs = options.programs
    if options.refresh:
        if programs != [Program([])]:
            raise StepError("--refresh starts no program. Call it alone.")
        return
    if not all(program.argv for program in programs):
        raise StepError("name a program to start, as in: $NF_RUN ./program")
    if len(programs) > 1 and not all(program.part or program.ranks for program in programs):
        raise StepError("each of several programs needs --part or -n, as in: --part ocean ./ocean : --part air ./air")
    if options.per_host and (len(programs) > 1 or programs[0].ranks):
        raise StepError("--per-host starts one program once on each host, so it takes no -n and no colon.")
    if options.per_host and options.mpi not in ("", "none"):
        raise StepError("--per-host uses no MPI. Leave out --mpi.")
