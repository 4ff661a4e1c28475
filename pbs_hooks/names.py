"""The names that we add to a PBS server."""

from nodefilter.grammar import KEYWORDS
from placement.request.select import FILTER_KEYS, LATER_SELECTS, LATER_WALLTIMES
from placement.request.terms import TAG_KEY
from placement.tags.groups import GROUPS

REQUEST_KEY = "nf_request"
PLAN_KEY = "nf_plan"
RESERVED_KEY = "nf_reserved"
SITE_KEY = "nf_site"
CAP_KEY = "nf_cap"
WAIT_KEY = "node_filter_wait"
ALTERNATIVE_KEYS = (*LATER_SELECTS, *LATER_WALLTIMES)
# This one is never defined. So even with our hooks off, PBS refuses a dry run and does not queue it.
CHECK_KEY = "node_filter_check"
# With this value the dry run shows the site's hooks every term that a select can get. It is for `doctor`.
CHECK_EVERY_TERM = "terms"
SELECT_WITH_EVERY_TERM = f"1:ncpus=1:{TAG_KEY}=s0"
STATE_FOLDER = "server_priv/nodefilter"
# Files there. The first three wake the period: for our jobs, for all, and for a job that may need another choice.
WAKE = "wake"
WAKE_WHOLE = "wake_whole"
WAKE_REVIEW = "wake_review"
REFUSED = "refused."
# An admin has changed the server since the snapshot was made. The note has the name of each new vnode.
CHANGED = "changed"
# The queues whose plain jobs concern admission, and those whose plain jobs concern the guard.
PLAIN_QUEUES = "plain_queues"
REQUIRING_QUEUES = "requiring_queues"
# If the site has no runjob hook of its own, this has the time at which the folder of hooks had last changed.
GUARD_IS_ALONE = "guard_is_alone"
WAITING_SCHEDULERS = "waiting_schedulers"
# The guard's reason to refuse a start that needs only another cycle.
JUST_ALTERED = "the job was altered while the scheduler was placing it."
DEFAULT_PARTITION = "pbs-default"

# Name: (type, flag). Flag m sends a resource to the MoMs. qsub turns the rest of a cut filter into a resource named
# after its first word, and a hook can drop that only if such a resource exists. Hence the keywords.
RESOURCES = {
    **dict.fromkeys((TAG_KEY, *GROUPS), ("string_array", "hr")),
    **dict.fromkeys((REQUEST_KEY, PLAN_KEY), ("string", "rm")),
    **dict.fromkeys((RESERVED_KEY, SITE_KEY, CAP_KEY), ("string", "r")),
    **dict.fromkeys((*FILTER_KEYS, WAIT_KEY, *ALTERNATIVE_KEYS, *KEYWORDS), ("string", "")),
}

PERIODIC_HOOK = "nodefilter_periodic"
# After a write PBS takes seconds to start a hook's next child. Meanwhile the other is there.
WRITER_HOOKS = ("nodefilter_writer1", "nodefilter_writer2")
SUBMIT_HOOK = "nodefilter_queuejob"
CHECK_HOOK = "nodefilter_check"
GUARD_HOOK = "nodefilter_runjob"

# In the order of installing: no filter is accepted before the guard is there.
# A periodic hook stands alone, because PBS mishandles one that has other events too. Its child stays for half an hour,
# and PBS starts the next when it has gone.
HOOKS = {
    GUARD_HOOK: {"event": "runjob", "alarm": "30"},
    **dict.fromkeys((*WRITER_HOOKS, PERIODIC_HOOK), {"event": "periodic", "alarm": "2700", "freq": "1"}),
    CHECK_HOOK: {"event": "queuejob", "alarm": "30", "order": "1000"},
    SUBMIT_HOOK: {"event": "queuejob,modifyjob,movejob,resvsub,modifyresv,resv_confirm,management", "alarm": "30"},
}
