"""Why a provider failed, and what to do about it."""

import re

from ...errors import EPFail, OrtError, error_for, plain_message
from . import nvidia
from .table import Provider

_INSTALL_CUDA_12 = 'run `pip install "onnxruntime-gpu[cuda,cudnn]==1.26.0"`, the last for CUDA 12'
_NO_DRIVER = "the NVIDIA driver is missing: install it"
_FREE_THE_CARD = "free the card of other work"

_NOISE = [
    r"^\w+: (Non-zero status .*? Status Message: )?",  # the C function, and the node
    r" ; GPU=-?\d+ ; hostname=.*",  # the host's name, and a line of source
    r" with the cudnn frontend json:.*",
]
# CUDA says this of a driver that is missing, too.
_OLD_DRIVER = r"driver version is insufficient|undefined symbol: cu[A-Z]"
_OUT_OF_MEMORY = (
    r"Failed to allocate memory|Available memory of \d+ is smaller|out of memory|OutOfMemory"
    r"|bad.alloc|STATUS_\w*ALLOC\w*_FAILED|resource allocation failed"
)
_NOT_LOADED = r"Failed to load (shared )?library"
_NOT_BUILT = rf"not (enabled|supported) in this build|{_NOT_LOADED}"
# The first pattern that a failure matches gives the remedy.
_REMEDIES = {
    r"\b(libcuda\.so|nvcuda\.dll)": _NO_DRIVER,
    r"no CUDA-capable": "the NVIDIA driver finds no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES",
    r"no kernel image is available": (
        "this build has no code for the GPU: for a new card, update onnxruntime-gpu; "
        f"for an old one, {_INSTALL_CUDA_12}"
    ),
    r"\b(lib)?(nvinfer|nvonnxparser)\w*\.(so|dll)": (
        "install TensorRT, and put its libraries on the loader's path"
    ),
    r"cuDNN is (un|not )available|SUBLIBRARY_LOADING_FAILED|\b(lib)?cudnn\w*\.(so|dll)": (
        f"cuDNN is missing: {nvidia.INSTALL}"
    ),
    r"\b(lib)?(cu(dart|blas|fft|rand)|nvrtc|nvJitLink)\w*\.(so|dll)": (
        f"CUDA's libraries are missing: {nvidia.INSTALL}"
    ),
    r"CUDA failure 3: initialization error": f"if this process was forked: {nvidia.FORKED}",
    r"CUDA failure 2: out of memory": _FREE_THE_CARD,
    r"it finds no device": "check that its hardware and driver are there",
}


def reason_of(error: OrtError) -> str:
    """The runtime's message in one line, without what only its own developers need."""
    return re.sub("|".join(_NOISE), "", plain_message(error)).rstrip(". ")


def _remedy(reason: str) -> str:
    if not re.search(_OLD_DRIVER, reason):
        return next((text for cause, text in _REMEDIES.items() if re.search(cause, reason)), "")
    if not (driver := nvidia.driver()):
        return _NO_DRIVER
    major, minor = driver.cuda
    advice = f"the NVIDIA driver is too old, as it runs CUDA only up to {major}.{minor}: update it"
    if major < 13:
        advice += " to 580 or newer"
    return f"{advice}, or {_INSTALL_CUDA_12}" if major == 12 else advice


def is_out_of_memory(error: OrtError) -> bool:
    """The runtime's words for it, and those of `explain`."""
    return bool(re.search(_OUT_OF_MEMORY, str(error)))


def _is_setup_failure(error: OrtError) -> bool:
    """Some providers meet their driver only when the session is created."""
    return any(re.search(cause, str(error)) for cause in [*_REMEDIES, _OLD_DRIVER, _NOT_LOADED])


def failure(provider: Provider, error: OrtError) -> EPFail:
    """The runtime's reason why a provider cannot load, and what to do about it."""
    opening, reason = f"the {provider.name} provider cannot load", reason_of(error)
    if isinstance(error, nvidia.IgnoredOption):
        return nvidia.IgnoredOption(reason)
    if reason.startswith(opening) or reason == nvidia.FORKED:
        return EPFail(reason)
    if provider.plugin and not provider.plugin.is_file():
        return EPFail(f"{opening} {provider.plugin.name}: there is no file {provider.plugin}")
    remedy = _remedy(reason) or (provider.remedy if re.search(_NOT_BUILT, reason) else "")
    if provider.name == "webgpu" and reason == "it finds no device":
        remedy += " (on Linux, also libvulkan1)"
    return EPFail(f"{opening}: {reason}; {remedy}" if remedy else f"{opening}: {reason}")


def explain(provider: Provider, error: OrtError) -> None:
    """Raises a clearer error, if there is one. CUDA meets cuDNN and a GPU's code only at a node."""
    if provider.gpu and is_out_of_memory(error):
        size = re.search(r"(?:buffer of size|requested bytes of) (\d+)", str(error))
        more = f", as it needed {int(size[1]) / 2**20:,.0f} MiB more" if size else ""
        remedy = _FREE_THE_CARD
        if "Available memory" in str(error):
            remedy = "raise the option gpu_mem_limit"
        message = f"{provider.name} ran out of memory{more}: use smaller inputs, or {remedy}"
        raise error_for(error.code, message) from error
    if _is_setup_failure(error):
        raise failure(provider, error) from error
