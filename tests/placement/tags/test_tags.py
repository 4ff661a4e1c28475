"""The tag that a chunk gets admits exactly the vnodes that its filter matches."""

import functools
import itertools
from unittest import mock

import attr
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefilter import parse
from nodefilter.resolver import resolve
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.period.allocation import Needs, allocate
from pbs_hooks.period.alterations import Alterations, Events
from pbs_hooks.period.decisions import Decisions
from pbs_hooks.period.evidence import Evidence
from pbs_hooks.period.fairness import in_turns
from pbs_hooks.period.memory import Memory
from pbs_hooks.period.pace import Pace
from pbs_hooks.period.reading import View
from pbs_hooks.period.writes import order_for
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.live_vnodes import LiveVnodes
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.vnode_state import load_with, tagging_of
from pbs_hooks.state.live import Live
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.request.select import parse_select
from placement.request.terms import tags_in
from placement.tags.allocator import Limits
from placement.tags.tagging import Tagging
from placement.vnodes.kinds import kinds_of
from tests.nodefilter.test_laws import KINDS, clusters, filters, vnodes
from tests.site import available

CONFIG = Config(no_match="queue")
CHECKED = {"ncpus", "mem", "host", "vnode", "os", "nf_set"}


@pytest.fixture(autouse=True)
def _with_tags_only(monkeypatch):
    """Many of these vnodes have no cores, and their jobs would ask for machines in plain resources."""
    monkeypatch.setattr("pbs_hooks.job.decide.asking_for_machines", lambda *_: None)


class Simulation:
    """Admission and the period's decisions, on vnodes and jobs that are plain dictionaries."""

    def __init__(self, rows, config=CONFIG):
        self.config = config
        types = {name: each.value for name, each in KINDS.items()}
        self.settings = ServerSettings({name: {"type": each, "flag": "h"} for name, each in types.items()})
        self.rows = {name: {"host": name, "vnode": name, **row} for name, row in rows.items()}
        self.ours = {}
        self.jobs = {}
        self.memory = Memory()
        self.offered = Tagging()
        self.now = 1
        self.numbers = itertools.count()
        self.writes = 0

    def view(self):
        nodes = {name: available({**row, **self.ours.get(name, {})}) for name, row in self.rows.items()}
        cluster = cluster_of(nodes, self.settings, CHECKED)
        live = Live(cluster, nodes, self.settings, CHECKED, {})
        inventory = cluster.inventory
        return View(live, tagging_of(nodes, inventory), load_with(nodes, cluster), list(self.jobs.values()))

    def submit(self, text):
        view = self.view()
        site = Site(view.cluster, view.load, self.offered, self.config)
        submission = Submission({"select": "1", "node_filter": text})
        name = str(next(self.numbers))
        # What is a typo today may have been accepted before a vnode came.
        with mock.patch("pbs_hooks.admission.steps.refuse_typos"):
            changes = admit(read_submission(submission, site), site, 0).changes
        self.jobs[name] = Job(name, "user", "Q", "", {"node_filter": text, **changes}, "1")
        return name

    def period(self):
        self.now += 10
        view = self.view()
        decisions = Decisions(Evidence(1))
        assert decisions.update(
            view.our_jobs, Site(view.cluster, view.load, view.tagging, self.config), self.now, False
        )
        assert not decisions.problems
        needs = Needs(decisions.current, self.config.tags_ahead(view.cluster))
        allocation = allocate(view, needs, self.memory, self.config, self.now)
        self.memory = Memory(allocation.idle_since)
        self.offered = allocation.offered
        alterations = Alterations(view, allocation, Events({}, 0, {}, {}), 0, self.now)
        for each in filter(None, [alterations.of(job, decisions.current[job.id]) for job in view.our_jobs]):
            self.jobs[each.job.id] = attr.evolve(each.job, resources={**each.job.resources, **each.stamped})
        order = order_for(view.tagging, allocation.wanted, view.cluster.inventory)
        self.writes += bool(order)
        for name, changes in order.items():
            written = {**self.ours.get(name, {}), **changes}
            self.ours[name] = {key: str(value) for key, value in written.items() if value}

    def settle(self):
        for _ in range(3):
            self.period()

    def admitted(self, job):
        """As the scheduler compares them."""
        (chunk,) = parse_select(self.jobs[job].resources["select"])
        asked = {field.key: field.value for field in chunk.fields if field.key not in ("ncpus", "ompthreads")}
        names = set()
        for name, row in self.rows.items():
            has = {**row, **self.ours.get(name, {}), "host": row["host"].lower()}
            if all(value in has.get(key, "False").split(",") for key, value in asked.items()):
                names.add(name)
        return names

    def matching(self, job):
        """Vnode by vnode."""
        inventory = self.view().cluster.inventory
        (alternative,) = resolve(parse(self.jobs[job].resources["node_filter"]), inventory.schema)
        live = LiveVnodes(lambda name, resource: self.rows[name].get(resource), inventory)
        return {name for name in self.rows if alternative.condition.holds(functools.partial(live.value, name))}


changes = st.dictionaries(st.sampled_from([f"v{n}" for n in range(18)]), st.none() | vnodes, max_size=4)
rounds = st.lists(st.tuples(st.lists(filters, max_size=3), changes, st.booleans()), min_size=1, max_size=3)


@settings(max_examples=50)
@given(clusters, rounds)
def test_a_tag_admits_exactly_what_the_filter_matches_also_after_vnodes_change(rows, steps):
    site = Simulation(rows)
    site.settle()
    for texts, changed, forgets in steps:
        for job in list(map(site.submit, texts)):
            assert site.admitted(job) in (set(), site.matching(job))
        site.settle()
        assert list(map(site.admitted, site.jobs)) == list(map(site.matching, site.jobs))
        for name, row in changed.items():
            site.rows[name] = {"host": name, "vnode": name, **(row or {})}
            if row is None:
                del site.rows[name]
                site.ours.pop(name, None)
        if forgets:
            site.memory = Memory()
        site.settle()
        assert list(map(site.admitted, site.jobs)) == list(map(site.matching, site.jobs))
        writes = site.writes
        site.settle()
        assert site.writes == writes


def hosts(number):
    return {f"v{n}": {"ncpus": "4", "mem": "1gb"} for n in range(number)}


def test_a_filter_that_was_used_lately_is_written_once_and_only_so_many_of_those_stay():
    site = Simulation(hosts(60))
    site.settle()
    kept = site.submit("host!=v0")
    for number in [*range(1, 30), 28]:
        writes = site.writes
        job = site.submit(f"host!=v{number}")
        site.settle()
        del site.jobs[job]
    site.settle()
    assert site.writes <= writes + 1 and set(site.rows) - site.admitted(kept) == {"v0"}
    assert len(site.ours["v59"]["nf_set"].split(",")) == 1 + 1 + 16


def test_forty_exclusions_are_all_served_within_the_limit():
    site = Simulation(hosts(60), attr.evolve(CONFIG, limits=Limits(sets_per_user=40)))
    site.settle()
    jobs = [site.submit(f"host!=v{number}") for number in range(40)]
    site.settle()
    assert [set(site.rows) - site.admitted(job) for job in jobs] == [{f"v{number}"} for number in range(40)]


def test_a_kind_is_a_class_of_hardware_however_many_there_are_and_unset_is_zero():
    rows = {
        f"v{n}": {"ncpus": 1 + n // 2, "mem": f"{65_000 + n}mb", **({"ngpus": 0} if n % 2 else {})} for n in range(200)
    }
    kinds = kinds_of(Inventory.from_mapping(rows))
    assert list(kinds.items()) == [(f"ncpus={n + 1}", 3 << 2 * n) for n in range(100)]


@pytest.mark.parametrize(
    "text",
    ["mem>=120gb", "mem<100gb", "model!=san", "ncpus>=20", "ncpus==24", "ncpus<=24", "ngpus>0", "ngpus==0", "cheap"]
    + ["model==pbs.same", "model==has and mem>=500gb", "ncpus>=1"],
)
def test_a_likely_filter_has_one_tag_that_is_written_ahead(example, text):
    site = Site.idle(example, Config(aliases={"cheap": "model in [san,bro]"}))
    (tag,) = tags_in(dry_run(["-l", f'select=2:node_filter="{text}"'], "", site).select)
    assert tag in site.tagging.tags


def test_no_vnode_has_many_tags_ahead(example):
    sets = Config().tags_ahead(example)
    assert max(sum(vnodes >> position & 1 for vnodes in sets) for position in range(example.inventory.size)) <= 32


def test_a_flood_stalls_the_server_for_a_small_share_and_a_newcomer_is_served_at_once():
    pace, now, stalled = Pace(), 0, 0
    while now < 600:
        now = max(now, pace.next_time({"flooder"})) + 4
        stalled += 4
        pace.spend(4, {"flooder"}, now)
        assert pace.next_time({"flooder", "newcomer"}) <= now
    assert 0.09 < stalled / now < 0.13


def test_the_user_who_has_taken_the_least_time_is_next(monkeypatch):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    jobs = [*itertools.repeat(("slow", 10), 100), *itertools.repeat(("quick", 1), 15)]
    served = []
    for user, seconds in in_turns(jobs, lambda job: job[0], seconds=40):
        served.append(user)
        clock[0] += seconds
    assert (served.count("quick"), served.count("slow")) == (15, 3)
