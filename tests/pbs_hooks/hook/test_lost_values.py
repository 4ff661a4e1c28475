"""With any queuejob hook, PBS drops a value that Python cannot take. We refuse the job where that shows."""

import pytest

pytestmark = pytest.mark.pbs_live
LATIN_1 = "$(printf 'caf\\351')"


def test_a_byte_that_is_not_utf_8_is_refused_and_utf_8_is_kept(site):
    for line in (
        f"qsub -v NAME={LATIN_1} job.sh",
        f"mkdir {LATIN_1} && cd {LATIN_1} && qsub < ../job.sh",
        f"qsub -- /bin/echo {LATIN_1}",
    ):
        assert site.refused(line).startswith("the name of this folder, a variable or an argument has a byte that")
    assert "NAME=caf" in site.job(site.qsub("-h -v NAME=$(printf 'caf\\303\\251')"))["Variable_List"]
    assert "PBS_O_WORKDIR" in site.job(site.run("qsub < job.sh"))["Variable_List"]


def test_a_bad_number_on_the_command_line_is_refused(site):
    site.qmgr(
        "create resource seats type=long", "create resource scratch type=size", "create resource note type=string"
    )
    assert site.refusal("-l seats=two") == "seats=two is not a value that this resource can have."
    assert site.refusal("-lwalltime=60,scratch=1.5gb") == "scratch=1.5gb is not a value that this resource can have."
    assert site.resources(site.qsub("-h -l seats=0,scratch=1gb"))["seats"] == "0"
    assert site.qsub("""-h -l 'note="a,seats=two"'""") and site.qsub("""-h -l "note='a,seats=two'" """)
    assert site.run("qsub -h -- /bin/echo -l seats=two")
