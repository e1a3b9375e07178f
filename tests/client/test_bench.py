import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepsight import BadInputError
from keepsight.cli.bench import bench
from keepsight.load import Report, most_held


@given(st.integers(0, 600))
def test_the_search_finds_the_limit(limit):
    assert most_held(lambda count: count <= limit) == limit


def test_cameras_are_held_only_with_few_drops_and_a_short_tail():
    assert Report(1, 1, [5.0] * 200, dropped=2).holds(50)
    assert not Report(1, 1, [5.0] * 200, dropped=3).holds(50)
    assert not Report(1, 1, [5.0] * 190 + [60.0] * 10).holds(50)
    assert not Report(1, 1).holds(50)


@pytest.mark.parametrize("fps", [0, 10])
def test_bench_prints_a_row_and_the_most_held(server, capsys, fps):
    bench(server.address, cameras=[2], fps=fps, size="320x180", seconds=0.5, p99_ms=60_000)
    _, row, verdict = capsys.readouterr().out.splitlines()
    cameras, throughput, p50, p99, _, held = row.split()
    assert cameras == "2"
    assert float(throughput) > 0
    assert 0 < float(p50) <= float(p99)
    assert f"tried: {2 if held == 'yes' else 0} " in verdict


def test_a_bad_size_is_refused():
    with pytest.raises(BadInputError, match="WIDTHxHEIGHT"):
        bench(size="720p")
