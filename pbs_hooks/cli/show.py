"""`show`: a job or a reservation as its owner asked for it."""

import argparse
import contextlib
import sys

from nodefilter.errors import Error, printable
from pbs_hooks.check.as_written import options_of, reservation_options
from pbs_hooks.check.other_options import job_options, left_out, queue_option, window_options
from pbs_hooks.check.warnings import unknown_in
from pbs_hooks.job.trail import chosen
from pbs_hooks.server.commands import Commands
from pbs_hooks.state.live import read_live

from .listed import look_up


def show(options: argparse.Namespace) -> int:
    """Only the options go to the standard output, so that a script can use them."""
    commands = Commands.of_this_host()
    job, attributes = look_up(commands, options.id)
    cluster = read_live(commands).cluster
    if job.is_reservation:
        words = [*window_options(attributes), *reservation_options(job, attributes)]
    else:
        words = [*queue_option(attributes, cluster), *job_options(job.id, attributes), *options_of(job, cluster)]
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
