"""A library of CUDA tensors, for the stand-ins: NumPy's own DLPack, with the device changed."""

import ctypes

import numpy as np

DEVICE_BIT = 1 << 62  # as in nvidia.c
_pointer = ctypes.pythonapi.PyCapsule_GetPointer
_pointer.restype, _pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class _Place(ctypes.Structure):
    _fields_ = [("data", ctypes.c_size_t), ("type", ctypes.c_int), ("id", ctypes.c_int)]


def _place(capsule):
    if "versioned" in repr(capsule):
        return _Place.from_address(_pointer(capsule, b"dltensor_versioned") + 32)
    return _Place.from_address(_pointer(capsule, b"dltensor"))


class CudaTensor:
    """`memory` stands for the card's. `streams` are those that borrowers have named."""

    def __init__(self, memory, device_id=0, kind=2):
        self.memory, self.device_id, self.streams = memory, device_id, []
        self.kind = kind  # DLPack's: 13 is managed memory

    @classmethod
    def from_dlpack(cls, value):
        capsule = value.__dlpack__(stream=1)
        place = _place(capsule)
        assert (place.type, place.id) == value.__dlpack_device__() and place.data & DEVICE_BIT
        device_id, place.data, place.type, place.id = place.id, place.data - DEVICE_BIT, 1, 0
        lender = type("Lender", (), {"__dlpack__": lambda self, **_: capsule})
        return cls(np.from_dlpack(lender()), device_id)

    def __dlpack_device__(self):
        return self.kind, self.device_id

    def __dlpack__(self, *, stream=None, **options):
        capsule = self.memory.__dlpack__(**options)
        self.streams.append(stream)
        place = _place(capsule)
        place.data, place.type, place.id = place.data + DEVICE_BIT, self.kind, self.device_id
        return capsule

    def queue(self, values):
        """Write these, once something waits for the device."""
        self._queued = np.array(values, self.memory.dtype)
        sizes = self.memory.ctypes.data, self._queued.ctypes.data, self.memory.nbytes
        ctypes.CDLL("libcudart.so.13").stand_in_queue(*map(ctypes.c_size_t, sizes))
