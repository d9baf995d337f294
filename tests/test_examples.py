import os
import signal
import subprocess
import sys
import time

import pytest
from PIL import Image

from support import ROOT, command, data, package, run
from support.networks import noise, pixels


@pytest.mark.parametrize("example", ["style_raw.py", "style_session.py"])
def test_style_transfer(tmp_path, example):
    arguments = data("style/candy.onnx"), data("images/photos/fish_720.png"), tmp_path / "out.png"
    run(sys.executable, ROOT / "examples" / example, *arguments)
    reference = pixels(data("images/photos/bm_fish_720.jpg"))
    assert abs(pixels(tmp_path / "out.png") - reference).mean() <= 4.6


def test_the_example_picture(tmp_path):
    run(sys.executable, ROOT / "examples/make_picture.py", tmp_path / "lake.png")
    assert pixels(tmp_path / "lake.png").std() > 30


@pytest.mark.parametrize("kill_a_worker", [False, True])
def test_dask_makes_the_commands_pictures(tmp_path, kill_a_worker):
    package("distributed")
    from distributed import Client, LocalCluster

    photos, styled, expected = (tmp_path / name for name in ("photos", "styled", "expected"))
    photos.mkdir()
    for number in range(16):
        Image.fromarray(noise(200, 300, seed=number)).save(photos / f"{number}.png")
    command("ortc-style", "demo", photos, expected)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(os.getpid)
        example = [sys.executable, ROOT / "examples/style_dask.py", cluster.scheduler_address]
        with subprocess.Popen([*example, "demo", photos, styled]) as process:
            if kill_a_worker:
                while len(list(styled.glob("*.png"))) < 2 and process.poll() is None:
                    time.sleep(0.005)
                os.kill(min(workers.values()), signal.SIGKILL)
                assert len(list(styled.glob("*.png"))) < 16
            assert process.wait(200) == 0
    for path in expected.iterdir():
        assert (styled / path.name).read_bytes() == path.read_bytes()
