"""The terms that a chunk gets admit exactly the vnodes that its filter matches."""

import functools
import itertools
from unittest import mock

import attr
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefilter import parse
from nodefilter.resolver import resolve
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.period.allocation import Needs, allocate
from pbs_hooks.period.alterations import Alterations, Events
from pbs_hooks.period.fairness import in_turns
from pbs_hooks.period.memory import Memory
from pbs_hooks.period.pace import Pace
from pbs_hooks.period.reading import View
from pbs_hooks.period.reviews import Reviews
from pbs_hooks.period.writes import order_for
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.live_vnodes import LiveVnodes
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.vnode_state import load_of, marking_of
from pbs_hooks.state.live import Live
from pbs_hooks.state.site import Site
from placement.marks.marking import Marking
from placement.marks.pool import POOL, fresh_marking
from placement.request.select import parse_select
from tests.nodefilter.test_laws import KINDS, clusters, filters, vnodes
from tests.site import available

CONFIG = Config(no_match="queue")
CHECKED = {"ncpus", "mem", "host", "vnode", "os", "nf_set"}


class Simulation:
    """Admission and the period's decisions, on vnodes and jobs that are plain dictionaries."""

    def __init__(self, rows, pool_size):
        types = {name: each.value for name, each in KINDS.items()}
        types.update(dict.fromkeys(["nf_ready", *POOL[:pool_size]], "boolean"))
        self.settings = ServerSettings({name: {"type": each, "flag": "h"} for name, each in types.items()})
        self.rows = {name: {"host": name, "vnode": name, **row} for name, row in rows.items()}
        self.ours = {}
        self.jobs = {}
        self.memory = Memory()
        self.offered = Marking()
        self.now = 1

    def view(self):
        nodes = {name: available({**row, **self.ours.get(name, {})}) for name, row in self.rows.items()}
        cluster = cluster_of(nodes, self.settings, CHECKED)
        live = Live(cluster, nodes, self.settings, CHECKED, {})
        inventory = cluster.inventory
        return View(live, marking_of(nodes, inventory), load_of(nodes, inventory), list(self.jobs.values()))

    def submit(self, text):
        view = self.view()
        site = Site(view.cluster, view.load, self.offered, CONFIG)
        submission = Submission({"select": "1", "node_filter": text})
        name = str(len(self.jobs))
        # What is a typo today may have been accepted before a vnode came.
        with mock.patch("pbs_hooks.admission.steps.refuse_typos"):
            changes = admit(read_submission(submission, site), site, 0).changes
        self.jobs[name] = Job(name, "user", "Q", "", changes, "1")
        return name

    def period(self):
        self.now += 10
        view = self.view()
        reviews = Reviews(Config())
        reviews.update(view.jobs, view.cluster, 99)
        assert not reviews.problems
        allocation = allocate(view, Needs(reviews.current), self.memory, CONFIG, self.now)
        self.memory = Memory(allocation.marks, allocation.tags)
        self.offered = allocation.offered
        alterations = Alterations(view, allocation, Events(), 0, self.now)
        for each in filter(None, [alterations.of(job, reviews.current[job.id]) for job in view.jobs]):
            changes = {key.partition(".")[2]: text for key, text in each.attributes.items()}
            self.jobs[each.job.id] = attr.evolve(each.job, resources={**each.job.resources, **changes})
        for name, changes in order_for(view.marking, allocation.marking, view.cluster.inventory).items():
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


@settings(max_examples=120)
@given(clusters, rounds, st.sampled_from([0, 3, 8, 31]))
def test_terms_admit_exactly_what_the_filter_matches_also_after_vnodes_change(rows, steps, pool_size):
    site = Simulation(rows, pool_size)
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


def hosts(number):
    return {f"v{n}": {"ncpus": "4", "mem": "1gb"} for n in range(number)}


def test_a_mark_is_not_reused_while_a_job_names_it_and_is_once_none_does():
    site = Simulation(hosts(60), 8)
    site.settle()
    kept = site.submit("host!=v0")
    site.settle()
    select = site.jobs[kept].resources["select"]
    for number in range(1, 30):
        job = site.submit(f"host!=v{number}")
        site.settle()
        assert "nf_set" not in site.jobs[job].resources["select"]
        del site.jobs[job]
    assert (site.jobs[kept].resources["select"], set(site.rows) - site.admitted(kept)) == (select, {"v0"})


def test_forty_exclusions_are_all_served_in_the_end():
    site = Simulation(hosts(60), 31)
    site.settle()
    jobs = [site.submit(f"host!=v{number}") for number in range(40)]
    site.settle()
    assert [set(site.rows) - site.admitted(job) for job in jobs] == [{f"v{number}"} for number in range(40)]


def test_one_mark_covers_a_whole_model(example):
    inventory = example.inventory
    has = inventory.with_names(inventory.match(parse("model==has")))
    cover = fresh_marking(inventory).cover(wanted=inventory.all & ~has, excluded=has)
    assert (len(cover.marks), cover.left) == (1, 0)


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
