"""Style transfer on the C API, call for call: python style_raw.py candy.onnx in.png out.png"""

import sys

import numpy as np
from PIL import Image

from ortc.raw import api, ffi, lib, native_path

model, source, target = sys.argv[1:]

# Candy takes 720x720 BGR planes, from 0 to 255.
pixels = np.asarray(Image.open(source).convert("RGB").resize((720, 720)))
planes = np.ascontiguousarray(pixels[:, :, ::-1].transpose(2, 0, 1)[None], np.float32)

env = ffi.new("OrtEnv**")
api.CreateEnv(lib.ORT_LOGGING_LEVEL_ERROR, b"style", env)
options = ffi.new("OrtSessionOptions**")
api.CreateSessionOptions(options)
session = ffi.new("OrtSession**")
api.CreateSession(env[0], native_path(model), options[0], session)

allocator = ffi.new("OrtAllocator**")
api.GetAllocatorWithDefaultOptions(allocator)
input_name, output_name = ffi.new("char**"), ffi.new("char**")
api.SessionGetInputName(session[0], 0, allocator[0], input_name)
api.SessionGetOutputName(session[0], 0, allocator[0], output_name)

memory = ffi.new("OrtMemoryInfo**")
api.CreateCpuMemoryInfo(lib.OrtArenaAllocator, lib.OrtMemTypeDefault, memory)
input_tensor, output_tensor = ffi.new("OrtValue**"), ffi.new("OrtValue**")
api.CreateTensorWithDataAsOrtValue(
    memory[0],
    ffi.from_buffer(planes),
    planes.nbytes,
    planes.shape,
    planes.ndim,
    lib.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    input_tensor,
)

api.Run(session[0], ffi.NULL, input_name, input_tensor, 1, output_name, 1, output_tensor)

data, size = ffi.new("void**"), ffi.new("size_t*")
api.GetTensorMutableData(output_tensor[0], data)
api.GetTensorSizeInBytes(output_tensor[0], size)
styled = np.frombuffer(ffi.buffer(data[0], size[0]), np.float32).reshape(3, 720, 720)
Image.fromarray(styled[::-1].transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8)).save(target)

api.ReleaseValue(output_tensor[0])
api.ReleaseValue(input_tensor[0])
api.ReleaseMemoryInfo(memory[0])
api.AllocatorFree(allocator[0], output_name[0])
api.AllocatorFree(allocator[0], input_name[0])
api.ReleaseSession(session[0])
api.ReleaseSessionOptions(options[0])
api.ReleaseEnv(env[0])
