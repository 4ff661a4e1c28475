"""Making refused jobs wait while the period itself fails, as it does on a full disk.

The scheduler keeps other jobs off the vnodes of a start that the guard refuses. So a refused job has to get out of the
way even then. This needs nothing but the names of the guard's notes, and writes no file.
"""

import time

from pbs_hooks.job.job import Job
from pbs_hooks.names import REFUSED
from pbs_hooks.server.ifl import Connection

from .alterations import waiting_after_refusal
from .altering import Alterer
from .chores import Surroundings
from .pace import Pace


def put_refused_jobs_aside(surroundings: Surroundings, connection: Connection) -> None:
    """Give each job that the guard has refused its wait, and start a cycle for the jobs behind them."""
    state = surroundings.state
    refusals = state.refusals()
    if not refusals:
        return
    connection.open()
    jobs = [Job.from_status(name, each) for name, each in connection.jobs().items() if name in refusals]
    waits = [waiting_after_refusal(job, refusals[job.id], int(time.time())) for job in jobs if job.is_eligible]
    made = Alterer(Pace(), surroundings.commands, state).alter(waits, connection).made
    still_in_the_way = {each.job.id for each in waits} - {each.job.id for each in made}
    for name in refusals.keys() - still_in_the_way:
        state.take(REFUSED + name)
    if made:
        connection.start_cycle(connection.schedulers())
