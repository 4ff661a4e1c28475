"""Properties of the language and of matching."""

import contextlib
import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nodefilter
from nodefilter.patterns import read_pattern
from nodefilter.resolver import resolve
from nodefilter.values import ResourceType
from pbs_hooks.server.live_vnodes import LiveVnodes
from placement import Inventory
from placement.vnodes import index
from placement.vnodes.definitions import Definition
from placement.vnodes.table import tabulate

VALUES = {
    "ncpus": ["0", "4", "16", "28"],
    "mem": ["0b", "32gb", "33554436kb", "64gb", "1tb"],
    "ghz": ["2.25", "2.6", "3"],
    "os": ["7.9", "8.6", "8.10", "8.06", "rhel8", "x"],
    "bigmem": ["True", "False"],
    "features": ["avx", "avx,avx2", "ib, avx2"],
    "host": ["h1", "h2", "H2", "h03", "h10"],
}
KINDS = {
    "ghz": ResourceType.FLOAT,
    "os": ResourceType.STRING,
    "bigmem": ResourceType.BOOLEAN,
    "features": ResourceType.ARRAY,
}

vnodes = st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in VALUES.items()})
clusters = st.lists(vnodes, max_size=14).map(lambda rows: {f"v{n}": row for n, row in enumerate(rows)})


def comparisons(subjects, operators, values):
    return st.tuples(*map(st.sampled_from, (subjects, operators, values))).map("".join)


EQUAL = ["==", "!=", "=", ".ne."]
ANY = [*EQUAL, "<", "<=", ">", " .ge. "]
leaves = st.one_of(
    comparisons(["ncpus", "host_ncpus", "ncpus*2", "ghz*ncpus"], ANY, [*VALUES["ncpus"], "20", "32"]),
    comparisons(["mem", "host_mem", "mem/ncpus", "gigs_per_core"], ANY, [*VALUES["mem"], "2gb", "ncpus*2gb"]),
    comparisons(["ghz", "host_ghz"], ANY, [*VALUES["ghz"], "4.85"]),
    comparisons(["os"], ANY, [*VALUES["os"], "8", "'a b'"]),
    comparisons(["os", "features"], EQUAL, ["8*", "*", "*v*2", "avx", "avx2|x|7*", "pbs.any"]),
    comparisons(["host", "vnode"], EQUAL, ["H2", "h[1-2]", "h[01-10]", "v[0-99]", "v[1,3]*", "*[0-1]"]),
    comparisons(["ncpus", "host_mem", "bigmem"], EQUAL, ["pbs.any", "0"]),
    st.sampled_from(["bigmem", "4<=ncpus<28", "os in [7.9,8.10]", "ncpus not in (0,4)"]),
)
filters = st.recursive(
    leaves,
    lambda inner: st.one_of(
        inner.map("not {}".format),
        inner.map("({})".format),
        st.tuples(inner, st.sampled_from([" and ", " or "]), inner).map("".join),
    ),
    max_leaves=6,
)


@given(clusters, filters, st.sampled_from([2, 5, 256]))
def test_indexed_matching_equals_node_by_node_evaluation(rows, text, kept):
    # A small cluster needs few kept bitsets to have answers that fall between them.
    usual, index._KEPT = index._KEPT, kept
    try:
        inventory = Inventory(tabulate(rows, {name: Definition(kind) for name, kind in KINDS.items()}))
        indexed = set(inventory.match(nodefilter.parse(text)))
    finally:
        index._KEPT = usual
    (alternative,) = resolve(nodefilter.parse(text), inventory.schema)
    live = LiveVnodes(lambda name, resource: {"host": name, "vnode": name, **rows[name]}.get(resource), inventory)
    assert indexed == {name for name in rows if alternative.condition.holds(functools.partial(live.value, name))}


@given(st.lists(filters, min_size=1, max_size=3).map(" else ".join))
def test_printing_then_parsing_changes_nothing(text):
    parsed = nodefilter.parse(text)
    assert nodefilter.parse(str(parsed)) == parsed


@given(
    st.sampled_from(["ncpus", "MEM", "ghz", "os", "nothing", "android", "in_use"]),
    st.sampled_from([*EQUAL, "<", ">=", ".GE."]),
    st.sampled_from(["0", "016", "64gb", "0kb", "1.5TB", "2.6", "not.x", "a[1, 2]", "pbs.same", "order"]),
    st.sampled_from(["{}", "not {} and x", "({}) or x", "x.and.{}.or.x", "{}|b", "{} *2", "{} else x"]),
)
def test_the_short_cuts_for_a_simple_comparison_change_nothing(name, operator, value, frame):
    """Spaces keep it from being one token, and `*1` makes it arithmetic."""
    tight, spaced = (nodefilter.parse(frame.format(gap.join([name, operator, value]))) for gap in ("", " "))
    assert tight == spaced
    inventory = Inventory.from_mapping({f"v{n}": {"ncpus": n, "mem": f"{4 * n}gb", "ghz": n / 5} for n in range(20)})
    if (name, value) in (("ncpus", "016"), ("MEM", "64gb"), ("MEM", "0kb"), ("ghz", "0")):
        plain, product = (set(inventory.match(nodefilter.parse(name + operator + value + end))) for end in ("", "*1"))
        assert plain == product


PIECES = [
    *"()[]{}|,!<>='\"*/ .-\n&\u201c",
    "and",
    "or",
    "not",
    "in",
    "else",
    ".ge.",
    "mem",
    "host",
    "1",
    "gb",
    "pbs.same",
]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_a_filter_or_one_of_our_errors(text):
    inventory = Inventory.from_mapping({"n1": {"mem": "1gb"}})
    with contextlib.suppress(nodefilter.FilterError):
        parsed = nodefilter.parse(text)
        assert nodefilter.parse(str(parsed)) == parsed
        assert set(inventory.match(parsed)) <= {"n1"}


@given(st.text("ab*", max_size=6), st.lists(st.text("ab", max_size=6)))
def test_a_pattern_finds_the_same_names_in_bulk_as_one_by_one(text, names):
    pattern = read_pattern(text, ranges=False)
    assert list(pattern.among(names)) == list(filter(pattern.matches, names))


@pytest.mark.parametrize("most", [0, 1, 2, 3, 4, 7, 12, 13])
def test_the_first_names_of_a_pattern_are_the_first_of_all_its_names(most):
    pattern = read_pattern("r[1-3,7]n[09-11]", ranges=True)
    every = [f"r{rack}n{node}" for rack in (1, 2, 3, 7) for node in ("09", "10", "11")]
    assert list(pattern.names()) == every
    assert list(pattern.names(most)) == every[:most]
