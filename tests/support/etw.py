"""A stand-in for the Windows trace session that collects the runtime's telemetry."""

import ctypes
from ctypes import WINFUNCTYPE, c_uint8, c_uint32, c_uint64, c_void_p

REGISTER = WINFUNCTYPE(c_uint32, *[c_void_p] * 4)
ENABLE = WINFUNCTYPE(None, c_void_p, c_uint32, c_uint8, c_uint64, c_uint64, c_void_p, c_void_p)
WRITE = WINFUNCTYPE(c_uint32, c_uint64, c_void_p, c_void_p, c_void_p, c_uint32, c_void_p)
TELEMETRY_KEYWORDS = 0b111 << 45  # Microsoft's "telemetry", "measures" and "critical data"
events = []


@REGISTER
def register(guid, callback, context, handle):
    c_uint64.from_address(handle).value = 1
    ENABLE(callback)(guid, 1, 255, TELEMETRY_KEYWORDS, 0, None, context)
    return 0


@WRITE
def write(handle, descriptor, activity, related, count, blocks):
    if c_uint64.from_address(descriptor + 8).value & TELEMETRY_KEYWORDS:
        metadata = c_void_p.from_address(blocks + 16).value  # a size, a tag, then the name
        events.append(ctypes.string_at(metadata + 3).decode())
    return 0


def listen(path):
    """Load the DLL, with its calls to ETW sent here. Return the list of its events' names."""
    base = ctypes.CDLL(str(path))._handle
    headers = base + c_uint32.from_address(base + 60).value
    offset, size = (c_uint32 * 2).from_address(headers + 232)  # the import address table
    imports = (c_void_p * (size // 8)).from_address(base + offset)
    read_write, before = 4, c_uint32()
    ctypes.windll.kernel32.VirtualProtect(imports, size, read_write, ctypes.byref(before))
    for name, stand_in in {"EventRegister": register, "EventWriteTransfer": write}.items():
        real = ctypes.cast(ctypes.windll.advapi32[name], c_void_p).value
        imports[list(imports).index(real)] = ctypes.cast(stand_in, c_void_p)
    return events
