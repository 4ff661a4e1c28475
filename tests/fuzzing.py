"""What must hold for any text that reaches one of our parsers. benchmarks/fuzz.py drives these with atheris."""

import json

import attr

from nodefilter import Error, parse
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config, read_config
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qmgr import ServerSettings, read_server
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.site import Site
from placement.request.select import FILTER_KEYS, parse_select
from placement.request.terms import is_term
from tests.conftest import DATA

SERVER = (DATA / "qmgr-print-server.txt").read_text()
CLUSTER = cluster_of(read_nodes((DATA / "pbsnodes-av.txt").read_text()), read_server(SERVER))
QUEUEING = Config(aliases={"cheap": "model==san"}, no_match="queue")
_WORDS = (
    "node_filter= nfilter= select= ranks= ranks_per_node= mem_per_rank= mem_per_core= mpiprocs= ompthreads= ncpus mem "
    "model host vnode ghz features bigmem host_mem cheap pbs.same pbs.any else and or not in .ge. .and. == != <= gb "
    "nodes= place= scatter pack -l #PBS resources_available. : + , [ ] { } ( ) * / | ' \" - @ 0 99999999999 1e999"
)
WORDS = [*_WORDS.split(), " ", "\t", "\r", "\x1e"]


def check(target, text):
    """Whether the target takes the text. Any exception other than our own is a fault."""
    try:
        target(text)
    except Error:
        return False
    return True


def a_filter(text):
    parsed = parse(text)
    assert parse(str(parsed)) == parsed
    CLUSTER.inventory.match(parsed)
    _admitted({"select": "1:ncpus=1", "node_filter": text})


def a_select(text):
    _admitted({"select": text})


def _admitted(resources):
    """No text of a filter may become a resource, a chunk or a control character."""
    site = Site.idle(CLUSTER, QUEUEING)
    changes = admit(read_submission(Submission(resources), site), site, 0).changes
    if "select" not in changes:
        return
    written, rewritten = parse_select(resources["select"]), parse_select(changes["select"])
    own = {field.text for chunk in written for field in chunk.fields if field.key not in FILTER_KEYS}
    assert all(" " <= char <= "~" for name in ("select", "nf_request") for char in changes[name])
    assert len(rewritten) == len(written) or any(chunk.get("ranks") for chunk in written)
    for field in (field for chunk in rewritten for field in chunk.fields if field.text not in own):
        assert (
            is_term(field.key) or field.key in ("ncpus", "mpiprocs", "ompthreads", "mem") or CLUSTER.checks(field.key)
        )
        assert field.key not in FILTER_KEYS and set(field.text.partition("=")[2]).isdisjoint("+:=,'\"() ")
    assert StoredRequest.decode(changes["nf_request"]).request.select == resources["select"]


def arguments(text):
    """Those on the first line are separated by tabs. The rest is the script."""
    line, _, script = text.partition("\n")
    dry_run(line.split("\t"), script, Site.idle(CLUSTER, Config())).text(False)


def a_node_file(text):
    nodes = read_nodes(text)
    cluster = cluster_of(nodes, ServerSettings())
    dry_run(
        ["-l", "select=2:nfilter=mem==pbs.same"],
        "",
        attr.evolve(Site.idle(cluster, Config()), load=load_with(nodes, cluster)),
    )


def a_server_file(text):
    cluster = cluster_of(
        {"n1": {"resources_available.ncpus": "2", "resources_available.model": "a"}}, read_server(text)
    )
    dry_run(["-l", "ncpus=2,nfilter=model==pbs.same"], "", Site.idle(cluster, Config()))


_TYPED = [json.loads(line)["typed"] for line in (DATA / "qsub-quoting.jsonl").read_text(encoding="utf-8").splitlines()]
_FILTERS = [
    "mem/ncpus>=2gb and not {bigmem or model in [a,'b c']}",
    "host!=san[001-004] else 1<ghz<3",
    "model==pbs.same.a",
]
_NODE_FILES = ("pbsnodes-av.txt", "pbsnodes-av.dsv", "qmgr-print-node.txt")
TARGETS = {
    "filter": (a_filter, _FILTERS),
    "select": (a_select, [*(f'2:ncpus=2:nfilter="{text}"+1' for text in _FILTERS), "ranks=4-12:mem_per_rank=1.5gb"]),
    "qsub": (
        arguments,
        [typed[5:].replace(" -l", "\t-l").replace("-l ", "-l\t") for typed in _TYPED] + ["\n" + _TYPED[1]],
    ),
    "nodes": (
        a_node_file,
        [
            '{"nodes": {"a": {"resources_available": {"ncpus": 2}}}}',
            *((DATA / n).read_text()[:900] for n in _NODE_FILES),
        ],
    ),
    "server": (a_server_file, [SERVER]),
    "config": (read_config, [QUEUEING.to_json()]),
}
