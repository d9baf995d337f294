import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ortc
from ortc._library import library

from support import runtime_from
from support.models import RELU, SUM_AND_DIFFERENCE, proto
from support.process import prints

X = np.float32([1, 2])
FEEDS = {"a": X, "b": X}


def operators(events):
    return sorted(event.op_type for event in events if event.category == "Node")


@pytest.mark.skipif(library().api_version >= 25, reason="it needs ONNX Runtime 1.24")
def test_an_old_runtime_says_which_version_it_needs():
    with pytest.raises(ortc.Unimplemented, match="1.25"), ortc.Session(RELU).profile():
        pass


@runtime_from(25)
class TestProfile:
    def test_starts_and_stops_any_number_of_times(self):
        session = ortc.Session(SUM_AND_DIFFERENCE)
        for runs in 1, 3:
            seen = []
            with session.profile(seen.append) as profile:
                for done in range(1, runs + 1):
                    session.run(FEEDS)
                    assert operators(seen) == ["Add"] * done + ["Sub"] * done
            session.run(FEEDS)
            assert profile.events == seen
        assert {event.provider for event in seen if event.op_type} == {"cpu"}
        assert all(0 <= event.duration < 1 for event in seen)

    def test_gives_a_table_and_a_trace_and_leaves_nothing_else(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        session = ortc.Session(SUM_AND_DIFFERENCE)
        with session.profile() as profile:
            session.run(FEEDS)
            session.bind(FEEDS, {"sum": X.copy(), "difference": X.copy()}).run()
            with pytest.raises(ortc.InvalidArgument):
                session.run({})
        rows = profile.by_operator()
        assert {(row.op_type, row.calls) for row in rows} == {("Add", 2), ("Sub", 2)}
        assert sum(row.share for row in rows) == pytest.approx(1)
        assert "Add" in str(profile)
        profile.save_trace("trace.json")
        assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]
        trace = json.loads((tmp_path / "trace.json").read_text())
        assert [entry["name"] for entry in trace] == [event.name for event in profile.events]

    def test_loses_no_event_among_threads(self):
        session = ortc.Session(RELU)
        with session.profile() as profile, ThreadPoolExecutor(4) as pool:
            list(pool.map(session.run, [{"x": X}] * 200))
        assert operators(profile.events) == ["Relu"] * 200

    def test_a_nodes_name_stays_text(self):
        built = proto("(float[2] x) => (float[2] y) { y = Relu(x) }")
        built.graph.node[0].name = name = 'say "hi"\\ \n 日本'
        session = ortc.Session(built.SerializeToString())
        with session.profile() as profile:
            session.run({"x": X})
        assert [event.name for event in profile.events if event.op_type] == [name]

    @pytest.mark.posix
    def test_a_full_disk_is_named(self):
        assert prints("""
            import errno, resource
            session = ortc.Session(COUNTER)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
            try:
                with session.profile():
                    session.run({"steps": 9})
            except OSError as error:
                print(error.errno == errno.EFBIG, "profile" in error.filename)
        """) == ["True", "True"]
