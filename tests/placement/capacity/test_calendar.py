"""The calendar's earliest start, against trying every second on every host."""

import attr
from hypothesis import given
from hypothesis import strategies as st

from placement import Inventory
from placement.capacity.calendar import Calendar, Hold
from placement.capacity.fit import Budget, Need
from placement.capacity.load import CORES
from placement.capacity.outlook import Outlook, Run
from placement.capacity.timeline import FOREVER, Booking, timeline_of
from placement.request.place import parse_place
from placement.vnodes.bitset import lowest, mask_of, positions_of, union

SIZE = 4
# For each host, the cores and the end of each job on it.
hosts = st.lists(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 9)), max_size=2), min_size=SIZE, max_size=SIZE)
holds = st.lists(st.tuples(st.integers(0, SIZE - 1), st.integers(1, 9), st.integers(1, 5)), max_size=4)
INVENTORY = Inventory.from_mapping({f"n{n}": {"ncpus": 8} for n in range(SIZE)})


def outlook(bookings, held=(), place="free", walltime=FOREVER):
    calendar = Calendar(timeline_of(INVENTORY, bookings, 0), INVENTORY.all, holds=tuple(held))
    return Outlook(INVENTORY, calendar, parse_place(place), Run(walltime=walltime), 0, Budget(10**6))


def need(chunks, cores):
    return Need(chunks, INVENTORY.all, ((CORES, cores),))


@given(hosts, holds, st.tuples(*[st.integers(1, 8)] * 3), st.sampled_from(["free", "scatter", "pack", "free:excl"]))
def test_the_earliest_start_is_the_first_second_with_room(running, held, job, place):
    chunks, cores, walltime = job

    def has_room(time):
        room = []
        for host, jobs in enumerate(running):
            used = sum(taken for taken, end in jobs if end > time)
            is_held = any(on == host and start < time + walltime and time < start + n for on, start, n in held)
            room.append(0 if is_held or (used and "excl" in place) else (8 - used) // cores)
        return {"scatter": sum(map(bool, room)), "pack": max(room)}.get(place, sum(room)) >= chunks

    bookings = [Booking(end, [(host, {"ncpus": n})]) for host, jobs in enumerate(running) for n, end in jobs]
    entered = [Hold(1 << host, start, start + n, 0) for host, start, n in held]
    found = outlook(bookings, entered, place, walltime).earliest([need(chunks, cores)])
    assert found == next(filter(has_room, range(1, 20)), None)


def test_small_jobs_hold_a_host_once_they_have_filled_it():
    view = outlook([])
    held = []
    for _ in range(8):
        view = attr.evolve(view, calendar=view.holding([need(1, 2)]))
        held.append(union(each.vnodes for each in view.calendar.holds))
    assert held == [0, 0, 0, 1, 1, 1, 1, 3]


def test_many_ends_share_steps_and_none_is_early_or_much_too_late():
    ends = [round(60 * 1.01**n) for n in range(800)]
    times = timeline_of(INVENTORY, [Booking(end, [(0, {})]) for end in ends], 0).times
    assert len(times) <= 50
    assert all(any(end <= time <= 1.2 * end for time in times) for end in ends)


@given(st.sets(st.integers(0, 70)), st.integers(0, 9))
def test_the_lowest_of_a_set(positions, number):
    assert list(positions_of(lowest(mask_of(positions, 71), number))) == sorted(positions)[:number]
