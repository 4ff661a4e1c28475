"""The defaults for `ncpus` and `ompthreads`, for a site that wants them on plain jobs too."""

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.qsub.old_style import single_chunk
from pbs_hooks.qsub.options import Submission
from placement.capacity.cluster import Cluster
from placement.request.layout import lay_out
from placement.request.request import in_chunk
from placement.request.select import parse_select

from .reading import Changes
from .writing import select_changes


def lay_out_plain(submission: Submission, cluster: Cluster, config: Config) -> Changes:
    if "nodes" in submission.resources:
        return {}
    select = submission.resources.get("select")
    try:
        written = parse_select(select) if select else (single_chunk(submission.resources, cluster.inventory),)
    except Error:
        return {}  # Not ours to judge.
    default_chunk = cluster.queue(submission.queue).default_chunk
    chunks = []
    for number, chunk in enumerate(written, 1):
        try:
            laid_out, _ = lay_out(chunk, (), default_chunk, config.layout.oversubscription)
        except Error as error:
            raise in_chunk(error, number, len(written)) from None
        chunks.append(laid_out)
    if tuple(chunks) == written:
        return {}
    return select_changes(select, written, chunks, cluster)
