"""The parts of $NF_RUN that take values and give values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pbs_hooks.mom.allocation import Chunk
from pbs_hooks.mom.run.errors import StepError
from pbs_hooks.mom.run.mpi import FAMILIES
from pbs_hooks.mom.run.options import Options, Program, read_options
from pbs_hooks.mom.run.slots import choose_slots
from pbs_hooks.mom.run.streams import PIECE, Lines


def test_options_end_at_the_program_and_a_colon_begins_the_next():
    line = "--label -n4 --part=a ./x -n 2 --label : --mpi none -n 1 -- -y"
    assert read_options(line.split()) == Options(
        [Program(["./x", "-n", "2", "--label"], "a", 4), Program(["-y"], "", 1)], mpi="none", label=True
    )


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "name a program to start, as in: $NF_RUN ./program"),
        ("-n 1 a :", "name a program to start, as in: $NF_RUN ./program"),
        ("-np 4 a", "there is no option '-np'. Write -n for the number of ranks."),
        ("--ppn 4 a", "there is no option '--ppn'. See $NF_RUN --help."),
        ("--part", "--part needs a value. See $NF_RUN --help."),
        ("-n 0 a", "-n takes a number of ranks from 1 up, and not '0'."),
        ("-n ./a", "-n takes a number of ranks from 1 up, and not './a'."),
        ("a : b", "each of several programs needs --part or -n, as in: --part ocean ./ocean : --part air ./air"),
        ("--per-host -n 2 a", "--per-host starts one program once on each host, so it takes no -n and no colon."),
        ("--per-host --mpi mpiexec a", "--per-host uses no MPI. Leave out --mpi."),
    ],
)
def test_a_bad_command_line_is_explained(line, message):
    with pytest.raises(StepError) as raised:
        read_options(line.split())
    assert (str(raised.value), raised.value.status) == (message, 2)


slots = st.tuples(st.sampled_from("abcd"), st.integers(0, 7))


@given(st.lists(slots, min_size=1, max_size=6), st.sets(slots), st.integers(1, 12))
def test_a_step_gets_free_slots_on_as_few_hosts_as_there_can_be(sizes, busy, wanted):
    chunks = [Chunk(host, (host,), ranks, ranks, 1) for host, ranks in sizes]
    taken = {host: {slot for own, slot in busy if own == host} for host in "abcd"}
    free = {host: set(range(sum(ranks for own, ranks in sizes if own == host))) - taken[host] for host in "abcd"}
    most_first = sorted(map(len, free.values()), reverse=True)
    fewest = next((hosts for hosts in range(1, 5) if sum(most_first[:hosts]) >= wanted), None)
    blocks = choose_slots([Program(["a"], ranks=wanted)], chunks, taken)
    assert (blocks and len(blocks)) == fewest
    if blocks:
        assert len({(block.host, slot) for block in blocks for slot in free[block.host] & set(block.slots)}) == wanted


@given(st.lists(st.text("ab\n\r", min_size=1).map(str.encode)))
def test_each_line_gets_one_label_however_it_arrives(pieces):
    lines = Lines(b"3: ", is_alone=False)
    passed_on = b"".join(map(lines.add, pieces)) + lines.rest()
    written = b"".join(pieces).split(b"\n")
    assert passed_on == b"".join(b"3: " + line + b"\n" for line in written[: None if written[-1] else -1])


def test_a_line_without_end_is_not_kept():
    assert len(Lines(b"", is_alone=False).add(bytes(PIECE))) == PIECE


@pytest.mark.parametrize(
    "banner, name",
    [
        ("mpiexec (OpenRTE) 4.1.4\n", "Open MPI 4"),
        ("mpirun (Open MPI) 4.1.6\n", "Open MPI 4"),
        ("mpiexec (Open MPI) 5.0.11\n", "Open MPI 5"),
        ("HYDRA build details:\n", "Hydra"),
        ("Intel(R) MPI Library for Linux* OS, Version 2021.17\n", "Intel MPI"),
        ("mpiexec version 1.2.12 revision 0\n", "PALS"),
    ],
)
def test_each_launcher_belongs_to_one_family(banner, name):
    assert [family.name for family in FAMILIES if family.recognises(banner)] == [name]
