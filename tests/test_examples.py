import os
import runpy
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import ortc

from support import ROOT, command, data, missing, package, run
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


def example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / name)))


def random_llama():
    sizes = {"q_proj": 128, "k_proj": 64, "v_proj": 64, "o_proj": 128}
    shapes = {f"self_attn.{name}": (size, 128) for name, size in sizes.items()}
    shapes |= {f"mlp.{name}_proj": (128, 128) for name in ("gate", "up", "down")}
    shapes |= {"input_layernorm": (128,), "post_attention_layernorm": (128,)}
    shapes = {f"model.layers.{i}.{name}": shape for i in (0, 1) for name, shape in shapes.items()}
    shapes |= {"model.embed_tokens": (50, 128), "lm_head": (50, 128), "model.norm": (128,)}
    random = np.random.default_rng(0)
    weights = {f"{name}.weight": random.normal(0, 0.5, shape) for name, shape in shapes.items()}
    config = {"model_type": "llama", "vocab_size": 50, "hidden_size": 128, "num_hidden_layers": 2}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    config |= {"rope_theta": 1e4, "max_position_embeddings": 32}
    return example("convert_llama.py").convert(config, weights).SerializeToString()


@pytest.mark.parametrize("provider", ["cpu", "webgpu"])
def test_a_cache_in_place_gives_the_tokens_of_no_cache(provider):
    model, tokens = random_llama(), [3, 1, 4]
    if reason := ortc.check_providers()[provider]:
        missing(reason)
    with ortc.Session(model, [provider]) as session:
        cached = list(example("decode_text.py").continue_tokens(session, tokens.copy(), 12))
    with ortc.Session(model) as session:
        nothing = {value.name: np.zeros((1, 2, 0, 32), "f") for value in session.inputs[2:]}
        while len(tokens) < 12:
            logits = session.run({"tokens": [tokens], "total": [len(tokens)], **nothing})["logits"]
            tokens.append(int(logits.argmax()))
    assert cached == tokens[3:]
    assert len(set(cached)) > 3


@pytest.mark.hub
def test_a_real_language_model_knows_paris(tmp_path):
    package("safetensors")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    run(sys.executable, ROOT / "examples/convert_llama.py", name, tmp_path)
    done = run(
        sys.executable, ROOT / "examples/decode_text.py", tmp_path, "The capital of France is"
    )
    assert done.stdout.startswith("The capital of France is Paris.")
