"""Stand-ins for NVIDIA's libraries, on which the real CUDA provider loads. They compute nothing."""

import re
from pathlib import Path

from . import run, tool

BEHAVIOUR = Path(__file__).with_name("nvidia.c")
DRIVER, CUDNN = "libcuda.so.1", "libcudnn.so.9"
# Enough for its provider to load and to parse options.
TENSORRT = {
    "libnvinfer.so.10": """createInferBuilder_INTERNAL createInferRefitter_INTERNAL
        createInferRuntime_INTERNAL getInferLibVersion getPluginRegistry""",
    "libnvonnxparser.so.10": "createNvOnnxParser_INTERNAL createNvOnnxParserRefitter_INTERNAL",
}


def build(provider, folder):
    """Fills the folders `driver` and `tensorrt`, and `cuda` and `cudnn` as their wheels would."""
    listing = run(tool("readelf"), "--wide", "--dynamic", "--dyn-syms", provider).stdout
    functions = {name: [] for name in [*re.findall(r"\[(libcu\w+\.so\.\d+)\]", listing), DRIVER]}
    for name, library in re.findall(r" UND (_*cu\w+)(?:@(\S+))?", listing):
        functions[library or DRIVER].append(name)
    # The provider opens cuDNN itself, and asks for these by name.
    asked = run(tool("grep"), "-zaxE", r"cudnn[A-Z]\w+", provider, env={"LC_ALL": "C"}).stdout
    functions[CUDNN] = sorted(set(filter(None, asked.split("\0"))))
    functions |= {library: names.split() for library, names in TENSORRT.items()}
    places = {
        DRIVER: "driver",
        CUDNN: "cudnn/nvidia/cudnn/lib",
        **dict.fromkeys(TENSORRT, "tensorrt"),
    }
    for library, names in functions.items():
        _compile(folder / places.get(library, "cuda/nvidia/cu13/lib") / library, names)


def _compile(library, names):
    source = BEHAVIOUR.read_text()
    for name in names:
        if not re.search(rf"\b{name}[(,]", source):
            body = "stand_in_create(handle)" if re.search("[a-z]Create(With|_v2|$)", name) else 0
            source += f"int {name}(void **handle) {{ return {body}; }}\n"
    library.parent.mkdir(parents=True, exist_ok=True)
    # The provider asks for each symbol in a version that is named after its library.
    flags = "-shared", "-fPIC", f"-Wl,-soname,{library.name},--default-symver,-Bsymbolic"
    run(tool("gcc"), *flags, "-o", library, "-xc", "-", input=source)
