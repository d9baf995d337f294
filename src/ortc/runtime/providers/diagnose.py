"""Why a provider failed, and what to do about it."""

import re

from ...errors import EPFail, OrtError, plain_message
from .table import Provider

# The first pattern that a failure matches gives the remedy; the last is the provider's own.
_REMEDIES = {
    r"libcuda\.so|nvcuda|CUDA driver|no CUDA-capable": "the NVIDIA driver or GPU is missing",
    r"nvinfer|nvonnxparser": "install TensorRT, and put its libraries on the loader's path",
    r"\b(lib)?(cu(dart|dnn|blas|fft|rand)|nvrtc|nvJitLink)\w*\.(so|dll)": (
        "pip install 'onnxruntime-gpu[cuda,cudnn]'"
    ),
}
_NOT_BUILT = r"not (enabled|supported) in this build|Failed to load (shared )?library"


def is_setup_failure(error: OrtError) -> bool:
    """Some providers meet their driver only when the session is created."""
    return any(re.search(cause, str(error)) for cause in [*_REMEDIES, _NOT_BUILT])


def failure(provider: Provider, error: OrtError) -> EPFail:
    """The runtime's reason, and what to do about it."""
    reason = re.sub(r"^\w+: ", "", plain_message(error))
    remedies = {**_REMEDIES, _NOT_BUILT: provider.remedy}
    remedy = next((text for cause, text in remedies.items() if re.search(cause, reason)), "")
    message = f"the {provider.name} provider cannot load: {reason.rstrip('. ')}"
    return EPFail(f"{message}; {remedy}" if remedy else message)
