import pytest

from pbs_hooks.server.sched_config import checked_resources, checks, garbled_line, with_resource, without_resource


@pytest.mark.parametrize(
    "before, after",
    [
        (
            '#resources: "x"\r\nresources: "ncpus, mem"\t# why\r\n',
            '#resources: "x"\r\nresources: "ncpus, mem, nf_set"\t# why\r\n',
        ),
        (
            'mom_resources: "a"\n resources :"ncpus, \\\n  mem"\n',
            'mom_resources: "a"\n resources :"ncpus, \\\n  mem, nf_set"\n',
        ),
        ("resources: 'ncpus, mem' all\n", "resources: 'ncpus, mem, nf_set' all\n"),
        ('#resources: "ncpus"\n', '#resources: "ncpus"\n'),
        ('resources: "ncpus,nf_set2"\nresources: "mem"', 'resources: "ncpus,nf_set2, nf_set"\nresources: "mem"'),
    ],
)
def test_only_the_resources_line_is_edited(before, after):
    assert with_resource(before, "nf_set") == with_resource(after, "nf_set") == after
    assert without_resource(after, "nf_set") == before
    assert garbled_line(after) is None


def test_a_resource_that_is_infinite_when_unset_is_not_relied_on():
    text = 'resources: "ncpus, mem"\nresources: model\nresource_unset_infinite: "mem"\n'
    assert [name for name in ("ncpus", "mem", "model", "switch") if checks(text, name)] == ["ncpus", "model"]


def test_a_config_that_lists_no_resource_checks_all():
    assert [checked_resources(text) for text in ("", "#resources: ncpus", 'resources: ""')] == [None] * 3
