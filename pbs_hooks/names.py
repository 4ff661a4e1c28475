"""The names that we add to a PBS server."""

from nodefilter.grammar import KEYWORDS
from placement.select import FILTER_KEYS, TAG_KEY

REQUEST_KEY = "nf_request"
PLAN_KEY = "nf_plan"
WAIT_KEY = "node_filter_wait"
STATE_FOLDER = "server_priv/nodefilter"

# Name: (type, flag). qsub turns the rest of a cut filter into a resource named after its first word,
# and a hook can drop that only if such a resource exists. Hence the keywords.
RESOURCES = {
    TAG_KEY: ("string_array", "hr"),
    REQUEST_KEY: ("string", "r"),
    PLAN_KEY: ("string", "r"),
    **dict.fromkeys((*FILTER_KEYS, WAIT_KEY, *KEYWORDS), ("string", "")),
}

PERIODIC_HOOK = "nodefilter_periodic"

# In the order of installing: no filter is accepted before the guard is there.
# The periodic hook stands alone, because PBS mishandles one that has other events too.
HOOKS = {
    "nodefilter_runjob": {"event": "runjob", "alarm": "30"},
    PERIODIC_HOOK: {"event": "periodic", "alarm": "900"},
    "nodefilter_queuejob": {"event": "queuejob,modifyjob", "alarm": "30"},
}
