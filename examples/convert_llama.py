"""Convert a small language model of Llama's kind to ONNX, for decode_text.py.

python convert_llama.py HuggingFaceTB/SmolLM2-135M-Instruct smollm

It needs huggingface-hub and safetensors, and writes model.onnx and tokenizer.json into the folder.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx


def layer(i: int, config: dict) -> str:
    """One block, from `x{i}` to `x{i + 1}`, in ONNX's text form."""
    norm = f"RMSNormalization<epsilon = {config['rms_norm_eps']:e}>"
    heads, cache_heads = config["num_attention_heads"], config["num_key_value_heads"]
    weights = f"model.layers.{i}"
    return f"""
        a{i} = {norm}(x{i}, "{weights}.input_layernorm")
        q{i} = MatMul(a{i}, "{weights}.self_attn.q_proj")
        k{i} = MatMul(a{i}, "{weights}.self_attn.k_proj")
        v{i} = MatMul(a{i}, "{weights}.self_attn.v_proj")
        heard{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
            <num_heads = {heads}, kv_num_heads = {cache_heads}, do_rotary = 1>
            (q{i}, k{i}, v{i}, "past.{i}.key", "past.{i}.value", last, total, cos, sin)
        attended{i} = MatMul(heard{i}, "{weights}.self_attn.o_proj")
        y{i} = Add(x{i}, attended{i})
        b{i} = {norm}(y{i}, "{weights}.post_attention_layernorm")
        gate{i} = MatMul(b{i}, "{weights}.mlp.gate_proj")
        up{i} = MatMul(b{i}, "{weights}.mlp.up_proj")
        open{i} = Sigmoid(gate{i})
        silu{i} = Mul(gate{i}, open{i})
        hidden{i} = Mul(silu{i}, up{i})
        down{i} = MatMul(hidden{i}, "{weights}.mlp.down_proj")
        x{i + 1} = Add(y{i}, down{i})
    """


def convert(config: dict, weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    """From new tokens, the count of all tokens and the cache, to the next token's scores."""
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise ValueError("this converts only plain Llama models, without rope_scaling")
    layers, head = (
        config["num_hidden_layers"],
        config["hidden_size"] // config["num_attention_heads"],
    )
    caches = [f"{i}.{part}" for i in range(layers) for part in ("key", "value")]
    cache = f"float[1, {config['num_key_value_heads']}, {{}}, {head}]".format
    model = onnx.parser.parse_model(f"""
        <ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>
        llama (
            int64[1, new] tokens, int32[1] total,
            {", ".join(f'{cache("before")} "past.{name}"' for name in caches)}
        ) => (
            float[1, {config["vocab_size"]}] logits,
            {", ".join(f'{cache("after")} "present.{name}"' for name in caches)}
        ) <int32 one = {{1}}, int64 final = {{-1}}> {{
            last = Sub(total, one)
            x0 = Gather("model.embed_tokens", tokens)
            {"".join(layer(i, config) for i in range(layers))}
            newest = Gather<axis = 1>(x{layers}, final)
            state = RMSNormalization<epsilon = {config["rms_norm_eps"]:e}>(newest, "model.norm")
            logits = Gemm<transB = 1>(
                state, "{"lm_head" if "lm_head.weight" in weights else "model.embed_tokens"}"
            )
        }}
    """)
    speeds = config["rope_theta"] ** (-np.arange(0, head, 2) / head)
    angles = np.outer(np.arange(config["max_position_embeddings"]), speeds)
    arrays = {"cos": np.cos(angles), "sin": np.sin(angles)}
    for name, array in weights.items():
        arrays[name.removesuffix(".weight")] = array.T if "_proj" in name else array
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f"), name))
    return model


def download_and_convert(name: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(convert(config, weights), folder / "model.onnx")
    shutil.copy(hf_hub_download(name, "tokenizer.json"), folder)


if __name__ == "__main__":
    download_and_convert(sys.argv[1], Path(sys.argv[2]))
