import gzip

import pytest

from benchmarks import traces
from benchmarks.traces import Work, fitted, generated, read_swf, slices
from nodefilter.errors import Error


def line(submitted=0, seconds=100, processors=8, requested=8, walltime=300):
    return f"1 {submitted} 5 {seconds} {processors} -1 -1 {requested} {walltime} -1 1 4 1 -1 -1 1 -1 -1\n"


CLEAN = "; Version: 2.2\n" + line() + line(submitted=60, seconds=20.5, processors=17)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "trace.swf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_swf(path, cores=8)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "\n\n   "),
        CLEAN.replace("\n", " {12,13} q_1d 1:ppn=8#excl\n"),
        CLEAN.replace("\n", " ; a remark\n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        ("; Ume\u00e5\n" + CLEAN).encode("latin-1"),
        "".join(reversed(CLEAN.splitlines(keepends=True))),
    ],
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == [Work(0, 1, 100, 300), Work(60, 3, 20.5, 300)]


@pytest.mark.parametrize(
    "fields, works",
    [
        ({"processors": -1, "requested": 16}, [Work(0, 2, 100, 300)]),
        ({"walltime": -1}, [Work(0, 1, 100, 100)]),
        ({"walltime": 90}, [Work(0, 1, 100, 100)]),
        ({"processors": -1, "requested": -1}, []),
        ({"processors": 7}, []),
        ({"seconds": -1}, []),
        ({"seconds": 0}, []),
        ({"submitted": -1}, []),
    ],
)
def test_what_a_trace_does_not_know(read, fields, works):
    assert read(line(**fields)) == works


@pytest.mark.parametrize("text", ["1,5", "nan", "inf", "01:00:00"])
def test_a_field_that_is_no_number(read, tmp_path, text):
    with pytest.raises(Error) as raised:
        read(line() + line(walltime=text))
    assert str(raised.value) == (
        f"{tmp_path}/trace.swf, line 2: field 9 is '{text}'. It must be a number such as 3600, or -1 if not known."
    )


def test_a_cut_line(read, tmp_path):
    with pytest.raises(Error) as raised:
        read(CLEAN + "3 70 5 10")
    assert str(raised.value) == (
        f"{tmp_path}/trace.swf, line 4: a job in SWF has 18 fields with spaces between them, and this has 4. "
        "Save the file as UTF-8, not compressed, and start a comment with ';'."
    )


@pytest.mark.parametrize(
    "content",
    [line().replace(" ", ","), line().replace(" ", ";"), gzip.compress(CLEAN.encode()), CLEAN.encode("utf-16")],
    ids=["commas", "semicolons", "gzip", "utf-16"],
)
def test_another_format(read, content):
    with pytest.raises(Error, match="a job in SWF has 18 fields"):
        read(content)


def test_slices_are_whole():
    assert slices([1, 2, 3, 4, 5], 2) == [[1, 2], [3, 4]]


def test_a_fitted_trace_has_the_load_and_fits_the_cluster():
    entries = fitted(generated(400, seed=1), seed=1)
    length = entries[-1].submitted
    work = sum(entry.nodes * entry.seconds for entry in entries)
    assert (entries[0].submitted, length) == (0, 400 * traces.MEAN_GAP_SECONDS)
    assert work / (64 * length) == pytest.approx(traces.LOAD, abs=0.005)
    assert max(entry.nodes for entry in entries) == traces.NODES_OF_A_MODEL
    assert all(0 < entry.seconds < entry.walltime for entry in entries)
    assert entries == fitted(generated(400, seed=1), seed=1)


def test_jobs_of_one_second_give_no_load():
    with pytest.raises(Error, match="submitted in the same second"):
        fitted([Work(5, 1, 10, 10)] * 2, seed=1)
