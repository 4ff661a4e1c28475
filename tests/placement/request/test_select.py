import pytest

from nodefilter import Error
from placement.request.select import format_select, parse_select


@pytest.mark.parametrize(
    "text, counts",
    [
        ("ncpus=4", [1]),
        ("1:a=b+63", [1, 63]),
        ("02:MEM=5G:vmem=24576000KB:bigmem=1", [2]),
        ("1:vnode=edtb-01[0]+2:vnode=edtb-01[1]", [1, 2]),
        ("1:gpu_cap=\"a,b\":note='x:y+z'", [1]),
        (" 2 : ncpus = 4 + 3 ", [2, 3]),
        ("\x1e2\r:ncpus=4", [2]),
        ("(2:ncpus=1)+(3:ncpus=2)", [2, 3]),
        ("1:note=it's+4", [1, 4]),
    ],
)
def test_what_we_do_not_own_is_written_back_exactly(text, counts):
    chunks = parse_select(text)
    assert format_select(chunks) == text
    assert [chunk.count for chunk in chunks] == counts


def test_filters_are_found_under_both_keys_and_in_any_quotes():
    (chunk,) = parse_select("""2:NFILTER="a or b":Mem=5G:node_filter=mac=='aa:bb+c'""")
    assert chunk.filters == ("a or b", "mac=='aa:bb+c'")
    assert str(chunk.without("nfilter", "node_filter").with_values({"x": "y"})) == "2:Mem=5G:x=y"


def test_a_quote_inside_an_ordinary_value_hides_no_resource():
    (chunk,) = parse_select("1:a=x':secret=1:b=y'")
    assert [field.key for field in chunk.fields] == ["a", "secret", "b"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("1++2", "chunk 2 of the select is empty. Remove the extra '+'."),
        ("2-8:ncpus=4", "chunk 1: '2-8' is not resource=value. Write it like 2:ncpus=4."),
        ("9" * 10, "chunk 1: a count may have at most 9 digits."),
        ("+".join("1" * 1001), "a select may have at most 1,000 chunk specifications, and this one has 1,001."),
        ("a=" + "b" * 65535, "a select may have at most 65,536 characters, and this one has 65,537."),
    ],
    ids=range(5),
)
def test_errors(text, message):
    with pytest.raises(Error) as caught:
        parse_select(text)
    assert str(caught.value) == message
