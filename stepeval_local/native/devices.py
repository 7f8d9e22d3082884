"""Lists the devices that this build of llama.cpp can compute on."""

from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass

from stepeval_local.native.library import ggml

_KINDS = {"CPU": "cpu", "CUDA": "cuda", "MTL": "metal"}
_INTEGRATED = 2  # In `enum ggml_backend_dev_type`.
_SOFTWARE = ("llvmpipe", "lavapipe", "swiftshader", "basic render")

_count = ggml("ggml_backend_dev_count", c_size_t)
_get = ggml("ggml_backend_dev_get", c_void_p, c_size_t)
_type = ggml("ggml_backend_dev_type", c_int, c_void_p)
_description = ggml("ggml_backend_dev_description", c_char_p, c_void_p)
_memory = ggml("ggml_backend_dev_memory", None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))
_registry_of = ggml("ggml_backend_dev_backend_reg", c_void_p, c_void_p)
_registry_count = ggml("ggml_backend_reg_count", c_size_t)
_registry = ggml("ggml_backend_reg_get", c_void_p, c_size_t)
_registry_name = ggml("ggml_backend_reg_name", c_char_p, c_void_p)


@dataclass(frozen=True)
class Device:
    kind: str
    description: str
    free_bytes: int
    handle: int = 0
    shares_memory: bool = False  # Whether it uses the process's memory.

    @property
    def is_software(self) -> bool:
        """Whether this is a software renderer, which ggml lists as a GPU but is very slow."""
        return any(name in self.description.lower() for name in _SOFTWARE)


def back_ends() -> list[str]:
    return [_kind(_registry(index)) for index in range(_registry_count())]


def devices() -> list[Device]:
    found = []
    for handle in map(_get, range(_count())):
        free, total = c_size_t(), c_size_t()
        _memory(handle, byref(free), byref(total))
        description = _description(handle).decode(errors="replace").strip()
        kind = _kind(_registry_of(handle))
        shares_memory = kind == "metal" or _type(handle) == _INTEGRATED
        found.append(Device(kind, description, free.value, handle, shares_memory))
    return found


def _kind(registry: int) -> str:
    name: str = _registry_name(registry).decode()
    return _KINDS.get(name, name.lower())
