import pytest

import nodefilter
from nodefilter.values import format_size
from placement import Inventory

INVENTORY = Inventory.from_mapping(
    {
        "n001": {"model": "san", "ncpus": "16", "mem": "32gb", "os": "7.9", "ghz": "2.6", "features": "avx"},
        "n002": {"model": "cascade-lake", "ncpus": "32", "mem": "64gb", "os": "8.6", "ghz": "2.25", "cpu": "Xeon Gold"},
        "n009": {
            "model": "bro",
            "ncpus": "28",
            "mem": "1536gb",
            "os": "8.10",
            "bigmem": "True",
            "features": "avx, avx2",
        },
        "g1[0]": {"host": "G1", "ncpus": "8", "mem": "8gb", "ngpus": "2", "gpu": "a100-80g", "Fast-Disk": "4gb"},
        "g1[1]": {"host": "g1", "ncpus": "8", "mem": "8gb", "ngpus": "0", "fast-disk": "@g1[0]"},
        "g10": {},
    }
)
EVERY = "n001 n002 n009 g1[0] g1[1] g10"


def matched(text):
    return " ".join(INVENTORY.match(nodefilter.parse(text)))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("mem>=64gb", "n002 n009"),
        ("MEM >= 64GB", "n002 n009"),
        ("resources_available.mem>=64g", "n002 n009"),
        ("node['resources_available']['mem']>=64GiB", "n002 n009"),
        ('node["resources_available"]["mem"]>=67108864kb', "n002 n009"),
        ("node[resources_available][mem]>=68719476736", "n002 n009"),
        ("64gb<=mem", "n002 n009"),
        ("mem==1.5TB", "n009"),
        ("mem=8gw", "n002"),
        ("16<=ncpus<32", "n001 n009"),
        ("32>=ncpus>16", "n002 n009"),
        ("mem.ge.64gb.and.ncpus.lt.32", "n009"),
        ("ghz.gt.2.4.AND..not.bigmem", "n001"),
        ("ncpus.gt.16.and.not.bigmem", "n002"),
        ("{model.eq.bro.or.model.eq.san}.and.mem.le.32gb", "n001"),
        ("model==bro or model==san and ncpus==1", "n009"),
        ("not bigmem and ncpus>16", "n002"),
        ("!(bigmem or ncpus<=16)", "n002"),
        ("bigmem==true", "n009"),
        ("bigmem=0 and ncpus>8", "n001 n002"),
        ("model==cascade-lake", "n002"),
        ("model==BRO", ""),
        ("cpu=='Xeon Gold'", "n002"),
        ('cpu=="Xeon *"', "n002"),
        ("model in [bro, san]", "n001 n009"),
        ("model not in (san,bro)", "n002 g1[0] g1[1] g10"),
        ("model=bro|san", "n001 n009"),
        ("ncpus==16|28", "n001 n009"),
        ("model in [c*,san]", "n001 n002"),
        ("gpu==a100*", "g1[0]"),
        ("model==*a*e", "n002"),
        ("model==s.n", ""),
        ("host!=n[001-004,010]", "n009 g1[0] g1[1] g10"),
        ("host==N[1-2]", ""),
        ("host==*[1-2]", "n001 n002 g1[0] g1[1]"),
        ("host==G1", "g1[0] g1[1]"),
        ("vnode==g1[0]", "g1[0]"),
        ("vnode==g1[0-1]", "g10"),
        ("os>8.6", "n009"),
        ("os==8.1", ""),
        ("os<8", "n001"),
        ("features==avx2", "n009"),
        ("features!=avx", "n002 g1[0] g1[1] g10"),
        ("mem/ncpus>=2gb", "n001 n002 n009"),
        ("mem / ncpus < 2gb", "g1[0] g1[1]"),
        ("mem/ncpus!=2gb", "n009 g1[0] g1[1] g10"),
        ("mem_per_core>2gb", "n009"),
        ("node[resources_available][gigs_per_core]==1gb", "g1[0] g1[1]"),
        ("mem>2gb*ncpus", "n009"),
        ("ncpus/ngpus>=0", "g1[0]"),
        ("ghz*3==7.8", "n001"),
        ("host_ncpus==16", "n001 g1[0] g1[1]"),
        ("host_ngpus>=2", "g1[0] g1[1]"),
        ("fast-disk==4gb and host_fast-disk==4gb", "g1[0] g1[1]"),
        ("ngpus==pbs.any", "g1[0] g1[1]"),
        ("gpu!=pbs.any and ncpus==0", "g10"),
        ("ngpus==0", "n001 n002 n009 g1[1] g10"),
        ("model<zzz or model>=zzz", "n001 n002 n009"),
        ("model!=nothing", EVERY),
        ("model==pbs.same and ncpus>16", "n002 n009"),
        ("model==bro else model==san", "n001 n009"),
        ("model=='__import__(os)'", ""),
    ],
)
def test_meaning(text, expected):
    assert matched(text) == expected
    assert len(INVENTORY.match(nodefilter.parse(text))) == len(expected.split())


def test_a_site_resource_wins_over_a_built_in_ratio():
    inventory = Inventory.from_mapping({"a": {"mem": "64gb", "ncpus": 1, "gigs_per_core": "1gb"}})
    assert list(inventory.match(nodefilter.parse("gigs_per_core<2gb and mem_per_core>2gb"))) == ["a"]


@pytest.mark.parametrize(
    "text, marks, problem",
    [
        ("modle==bro", "^^^^^", "unknown resource 'modle'. Did you mean 'model'?"),
        ("mem/ncpu>1gb", "    ^^^^", "unknown resource 'ncpu'. Did you mean 'ncpus'?"),
        ("mem>=lots", "     ^^^^", "'mem' is a size, such as 64gb, and 'lots' is not."),
        ("mem>=512", "     ^^^", "a size needs its unit. Write 512gb, or 512b for bytes."),
        ("mem>=5gig", "     ^^^^", "'5gig' is not a number or a size. Write it like 16 or 64gb."),
        ("mem>=5 gb", "       ^^", "a size has no space in it. Write 5gb."),
        ("ncpus>=4gb", "       ^^^", "'ncpus' is a number, such as 16, and '4gb' is not."),
        ("ncpus==2.5", "       ^^^", "'ncpus' is a whole number, and '2.5' is not."),
        ("ncpus>1/0", "      ^^^", "this divides by zero."),
        ("bigmem==big", "        ^^^", "'big' is not true or false."),
        ("bigmem>0", "^^^^^^", "'bigmem' is true or false, which has no order. Use == or !=."),
        ("model", "^^^^^", "'model' is a string, not true or false. Compare it, as in model==VALUE."),
        (
            "mem",
            "^^^",
            "'mem' is a size, not true or false. Compare it, as in mem>=1gb. "
            "If you did, put the filter in quotes: the shell takes < and > for itself.",
        ),
        ("model*2>1", "^^^^^", "'model' is a string, and a number belongs here."),
        ("mem+mem>1gb", "^^^^^^^", "only * and / can be used in a ratio."),
        ("1<2", "^", "a comparison needs a resource, as in ncpus>=16."),
        ("ncpus>1|2", "        ^", "'>' needs one plain value. Use == or != here."),
        ("model==pbs.sme", "       ^^^^^^^", "unknown word 'pbs.sme'. Write pbs.same or pbs.any."),
        (
            "resources_assigned.mem>0",
            "^" * 22,
            "a filter sees resources_available only. Ask in the chunk for what must be free.",
        ),
        (
            "not model==pbs.same",
            "           ^^^^^^^^",
            "pbs.same can only be ANDed at the top level, as in model==pbs.same and ncpus>=16.",
        ),
        ("host==n[4-1]", "      ^^^^^^", "the range 4-1 runs backwards. Write 1-4."),
        ("host==n[a]", "      ^^^^", "'a' is not a number or a range. Write a range as in n[001-004,009]."),
        ("host==n[0-100000]", "      " + "^" * 11, "a host range may hold at most 100,000 names. Use * for the rest."),
        ("", "^", "the filter is empty. Write a condition such as mem>=64gb and model!=san."),
        ("mem>=", "     ^", "the filter stops too early. Complete it, as in mem>=64gb and model!=san."),
        ("(a or b", "       ^", "a bracket is still open. Add ')'."),
        ("a && b", "  ^^", "write 'and' in place of '&&'."),
        ("a || b", "  ^^", "write 'or' in place of '||'."),
        ("a=>1", " ^^", "write '>=' in place of '=>'."),
        ("a b", "  ^", "expected 'and' or 'or' before 'b'. Put a value with spaces in quotes."),
        ("a==b,c", "    ^", "unexpected ','. Write a list as in model in [bro,has] or model==bro|has."),
        ("a==1==2", "    ^^", "join comparisons with 'and' or 'or'. Only a range chains, as in 16<=ncpus<=32."),
        ("(a else b)", "   ^^^^", "unexpected 'else'. It cannot be inside brackets: it separates whole alternatives."),
    ],
)
def test_an_error_underlines_the_place_and_says_what_to_type(text, marks, problem):
    with pytest.raises(nodefilter.FilterError) as caught:
        matched(text)
    assert str(caught.value) == f"{problem}\n    {text}\n    {marks}"


def test_an_error_shows_no_control_character():
    with pytest.raises(nodefilter.FilterError) as caught:
        nodefilter.parse("a\n\x1b[2J")
    assert str(caught.value) == (
        "the character U+001B cannot be in a filter. Retype it in plain ASCII.\n    a ?[2J\n      ^"
    )


@pytest.mark.parametrize(
    "at_limit, beyond, problem",
    [
        ("bigmem".ljust(4096), "bigmem".ljust(4097), "at most 4,096 characters"),
        ("(" * 32 + "bigmem" + ")" * 32, "(" * 33 + "bigmem" + ")" * 33, "at most 32 deep"),
        ("!" * 32 + "bigmem", "!" * 4000 + "bigmem", "at most 32 deep"),
        ("{bigmem or bigmem and " * 32 + "bigmem" + "}" * 32, "{" * 4000, "at most 32 deep"),
        (" and ".join(["not (!bigmem)"] * 200), "not (" * 17 + "bigmem" + ")" * 17, "at most 32 deep"),
        ("host==n[009-009,10-100008]", "host==n[1-400][1-400]", "at most 100,000 names"),
    ],
)
def test_limits(at_limit, beyond, problem):
    assert matched(at_limit) == "n009"
    with pytest.raises(nodefilter.FilterError, match=problem):
        matched(beyond)


def test_many_stars_do_not_backtrack():
    inventory = Inventory.from_mapping({"a" * 60: {}})
    assert len(inventory.match(nodefilter.parse("host==" + "*a" * 50 + "*b"))) == 0


@pytest.mark.parametrize("size, shown", [(0, "0b"), (2**30, "1gb"), (64 * 2**30 - 1, "63.9gb"), (3 * 2**39, "1.5tb")])
def test_sizes_are_shown_rounded_down(size, shown):
    assert format_size(size) == shown
