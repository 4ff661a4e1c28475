"""A queue's own filter. PBS gives it to a job only after the hooks, so we look ahead."""

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.acceptance import likely_destination
from pbs_hooks.state.site import Site
from placement.capacity.queues import Queue
from placement.request.chunk_filter import ChunkFilter

from .reading import JobRequest


def destination_of(job: JobRequest, site: Site) -> Queue:
    """If we guess the route wrongly, the guard refuses a start on the wrong vnodes, and the period mends the job."""
    return likely_destination(job.job_wide, job.chunks, job.run.user, job.queue, site.cluster)


def with_queue_filter(job: JobRequest, site: Site) -> JobRequest:
    if job.is_reservation or not any(queue.default_filters() for queue in site.cluster.queues.values()):
        return job
    queue = destination_of(job, site)
    filters = queue.default_filters(job.job_wide)
    try:
        site.cluster.condition(ChunkFilter.of(filters, site.config.aliases))
    except Error as error:
        raise Error(f"the filter of the queue {queue.name} is broken. Tell the admin: {error}") from None
    return attr.evolve(job, request=job.request.imposing(filters, site.config.aliases))


def imposed_note(job: JobRequest) -> str:
    filters = " and ".join(f"'{excerpt(text, 200)}'" for text in job.request.imposed)
    return f"Its queue adds the filter {filters}. A job-wide -l node_filter= of your own takes the place of that."
