from benchmarks.generated import Chunk, small_cluster
from benchmarks.preemptions import Use, preemptions, was_needless

LOG = """\
01/02/2027 10:00:00.000001;0080;pbs_sched;Job;7.b0;Considering job to run
01/02/2027 10:00:00.100000;0080;pbs_sched;Job;8.b0;Considering job to run
01/02/2027 10:00:00.200000;0040;pbs_sched;Job;3.b0;Job preempted by suspension
01/02/2027 10:00:00.300000;0040;pbs_sched;Job;4.b0;Job preempted by requeuing
"""
TWO_OF_BRO = [Chunk("2:ncpus=24", 2, lambda node: node["model"] == "bro", False)]


def test_a_preemption_is_laid_to_the_job_that_the_scheduler_was_considering():
    assert list(preemptions(LOG)) == ["8.b0"]


def test_a_preemption_is_needless_only_while_enough_hosts_are_idle():
    uses = [Use({"bro00"}, 0, 100), Use({"bro01"}, 50, 60)]
    verdicts = [was_needless(TWO_OF_BRO, moment, uses, small_cluster()) for moment in (40, 55, 61, 70)]
    assert verdicts == [True, False, False, True]
