"""Which sessions a picture model gets, on which providers."""

from dataclasses import replace

import numpy as np
import pytest

import ortc
from ortc.runtime.providers.table import BUILT_IN
from ortc.style.engine import Engine
from ortc.style.options import StyleOptions

from support import data
from support.networks import SAME, blur, chain, noise, photo, plain_run, restyle

BLUR = chain("Conv<pads = [1, 1, 1, 1]>(x, w)", w=blur(3))


@pytest.fixture
def runs(monkeypatch):
    """The session of each run that is made."""
    sessions, run = [], ortc.Session.run

    def spy(session, *args):
        sessions.append(session)
        return run(session, *args)

    monkeypatch.setattr(ortc.Session, "run", spy)
    return sessions


def test_candy_needs_no_trial_run_and_no_note(runs, caplog):
    restyle(data("style/candy.onnx"), photo(70, 90))
    assert len(runs) == 1
    assert not caplog.messages


@pytest.mark.parametrize("providers", ["cpu", "auto"])
@pytest.mark.parametrize("rewrite", [True, False])
def test_fastconv_is_used_where_it_works_unless_turned_off(providers, rewrite, runs):
    working = {name for name, reason in ortc.check_providers().items() if not reason}
    if providers == "auto" and working - {"cpu", "fastconv"}:
        pytest.skip("auto takes an accelerator here")
    source = chain(
        "Conv<pads = [1, 1, 1, 1]>(x, wide)",
        *["Conv<pads = [1, 1, 1, 1]>(@, w)"] * 4,
        "Conv<pads = [1, 1, 1, 1]>(@, narrow)",
        wide=blur(3, 32)[:, :3],
        w=blur(3, 32),
        narrow=blur(3, 32)[:3],
    )
    styled = restyle(source, noise(20, 30), providers=providers, rewrite=rewrite)
    assert len(set(runs)) == 1
    assert ("fastconv" in runs[0].providers) == (rewrite and "fastconv" in working)
    assert abs(styled - plain_run(source, noise(20, 30))).max() <= 1


def test_a_provider_that_wants_fixed_shapes_gets_them_and_no_trial(monkeypatch, runs):
    monkeypatch.setitem(BUILT_IN, "cpu", replace(BUILT_IN["cpu"], fixed_shapes=True))
    engine = Engine(StyleOptions(BLUR, tile=32))
    assert {session.inputs[0].shape for session in runs} == {(1, 3, "height", "width")}
    for picture in noise(20, 30), noise(90, 101):
        expected = plain_run(BLUR, picture)
        runs.clear()
        for _ in range(2):
            assert abs(engine.restyle(picture) - expected).max() <= 1
        (session,) = set(runs)  # one for all tiles, and for both pictures
        assert all(isinstance(side, int) for side in session.inputs[0].shape)


def test_a_huge_run_gets_a_session_of_its_own(runs):
    engine = Engine(StyleOptions(SAME, value_range=(0, 255), output_range=(0, 255), tile="off"))
    huge = np.broadcast_to(noise(1, 4000), (2001, 4000, 3))
    for picture in noise(9, 9), huge, noise(9, 9):
        assert np.array_equal(engine.restyle(picture), picture)
    assert runs[0] is runs[2] is not runs[1]


def test_a_missing_provider_is_an_error_at_once():
    if not ortc.check_providers()["qnn"]:
        pytest.skip("qnn works here")
    with pytest.raises(ortc.EPFail, match="qnn"):
        Engine(StyleOptions(BLUR, providers="qnn"))


def test_a_closed_engine_refuses_work():
    engine = Engine(StyleOptions(BLUR))
    engine.close()
    with pytest.raises(ortc.OrtError, match="closed"):
        engine.restyle(np.zeros((9, 9, 3), np.uint8))
