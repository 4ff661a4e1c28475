"""Job-wide resources for which PBS takes no text from a hook."""


def test_a_job_without_a_select_may_name_one_vnode(site):
    job = site.qsub("-l node_filter=vnode==has2")
    assert (site.vnodes(job), site.resources(job)["vnode"]) == (["has2"], "has2")
