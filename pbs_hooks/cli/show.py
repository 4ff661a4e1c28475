"""`show`: a job or a reservation as its owner asked for it."""

import argparse
import contextlib
import sys

from nodefilter.errors import Error, printable
from pbs_hooks.check.as_written import options_of, reservation_options
from pbs_hooks.check.other_options import job_options, left_out, queue_option, window_options
from pbs_hooks.check.warnings import unknown_in
from pbs_hooks.job.job import Job
from pbs_hooks.job.trail import chosen
from pbs_hooks.server.commands import Commands
from pbs_hooks.state.live import read_live

from .listed import is_reservation, reservation_status, status_of


def show(options: argparse.Namespace) -> int:
    """Only the options go to the standard output, so that a script can use them."""
    commands = Commands.of_this_host()
    name, attributes = (reservation_status if is_reservation(options.id) else status_of)(commands, options.id)
    cluster = read_live(commands).cluster
    if is_reservation(name):
        job = Job.from_reservation(name, attributes)
        words = [*window_options(attributes), *reservation_options(job, attributes)]
    else:
        job = Job.from_status(name, attributes)
        words = [*queue_option(attributes, cluster), *job_options(name, attributes), *options_of(job, cluster)]
    print(" ".join(words), flush=True)
    request = job.stored_request().request
    notes = [f"The alias {alias} stood for: {printable(text)}" for alias, text in request.aliases]
    choices = ", ".join(chosen(job.resources))
    notes += [f"Chosen: {choices}"] if choices else []
    # A resource that the filter names may have been deleted since.
    with contextlib.suppress(Error):
        notes += unknown_in(request, cluster)
    for note in (*notes, *left_out(attributes)):
        print(note, file=sys.stderr)
    return 0
