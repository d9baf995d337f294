"""A picture model on its provider."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import ortc
from ortc.runtime.providers.table import BUILT_IN
from ortc.style import Styler

from support.networks import SAME, blur, chain, noise, plain_run, restyle

BLUR = chain("Conv<pads = [1, 1, 1, 1]>(x, w)", w=blur(3))


@pytest.mark.parametrize("providers", ["cpu", "auto"])
@pytest.mark.parametrize("rewrite", [True, False])
def test_fastconv_is_used_where_it_works_unless_turned_off(providers, rewrite, caplog):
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
    caplog.set_level(logging.INFO, "ortc.style")
    styled = restyle(source, noise(20, 30), providers=providers, rewrite=rewrite)
    assert ("nodes are fastconv's" in caplog.text) == (rewrite and "fastconv" in working)
    assert abs(styled - plain_run(source, noise(20, 30))).max() <= 1


def test_a_provider_that_wants_fixed_shapes_is_loaded_once_for_each(monkeypatch, caplog):
    monkeypatch.setitem(BUILT_IN, "cpu", replace(BUILT_IN["cpu"], fixed_shapes=True))
    caplog.set_level(logging.INFO, "ortc.style")
    styler = Styler(BLUR, tile=32, rewrite=False)
    for picture in [noise(20, 30), noise(90, 101)] * 2:
        assert abs(styler(picture) - plain_run(BLUR, picture)).max() <= 1
    assert caplog.text.count("loading for the shapes") == 2


def test_a_huge_picture_runs_whole():
    styler = Styler(SAME, tile="off")
    huge = np.broadcast_to(noise(1, 4000), (2001, 4000, 3))
    for picture in noise(9, 9), huge, noise(9, 9):
        assert np.array_equal(styler(picture), picture)


def test_threads_share_a_styler():
    pictures = [noise(50 + seed % 3, 60, seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(Styler(SAME), pictures), pictures))


def test_a_missing_provider_is_an_error_at_once():
    if not ortc.check_providers()["qnn"]:
        pytest.skip("qnn works here")
    with pytest.raises(ortc.EPFail, match="qnn"):
        Styler(BLUR, providers="qnn")
