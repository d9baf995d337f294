"""Stand-ins for the NVIDIA libraries, on which the real CUDA provider loads. They compute nothing."""

import re
from pathlib import Path

from . import run, tool

BEHAVIOUR = Path(__file__).with_name("nvidia.c")
DRIVER = "libcuda.so.1"


def build(provider, folder):
    """The driver goes into `folder`/driver, and the rest where the nvidia-* wheels would put it."""
    listing = run(tool("readelf"), "--wide", "--dynamic", "--dyn-syms", provider).stdout
    functions = {name: [] for name in [*re.findall(r"\[(libcu\w+\.so\.\d+)\]", listing), DRIVER]}
    for name, library in re.findall(r" UND (_*cu\w+)(?:@(\S+))?", listing):
        functions[library or DRIVER].append(name)
    for library, names in functions.items():
        place = "driver" if library == DRIVER else "nvidia/cuda/lib"
        _compile(folder / place / library, names)


def _compile(library, names):
    source = BEHAVIOUR.read_text()
    for name in names:
        if not re.search(rf"\b{name}\(", source):
            body = "stand_in_create(handle)" if re.search("[a-z]Create(With|_v2|$)", name) else 0
            source += f"int {name}(void **handle) {{ return {body}; }}\n"
    library.parent.mkdir(parents=True, exist_ok=True)
    # The provider asks for each symbol in a version that is named after its library.
    flags = "-shared", "-fPIC", f"-Wl,-soname,{library.name},--default-symver,-Bsymbolic"
    run(tool("gcc"), *flags, "-o", library, "-xc", "-", input=source)
