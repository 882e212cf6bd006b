"""gpufuse.h, as far as the package uses it. ctypes releases the GIL for each call.

A structure that the loader returns is declared up to the last field that is read. tests/python/test_header.py holds
every declaration here to the header.
"""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from ._errors import Error, Status
from ._programs import PREFIX

GFB_MAX_RANK = 12
GFB_OPEN_COPY = 1
GFB_NO_SOURCE = 1
GFB_FROM_SOURCE = 2
GFB_ALWAYS_SELF_TEST = 4
GFB_NO_SELF_TEST = 8
GFB_SELF_TEST_PASSED = 1
GFB_SELF_TEST_REMEMBERED = 2
GFB_CLASS_CPU = 1
GFB_CLASS_GPU = 2


class gfb_error(ctypes.Structure):
    _fields_ = (("status", c_int), ("driver_code", c_int32), ("message", c_char * 1016))


class gfb_tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_uint32),
        ("rank", c_uint32),
        ("dims", c_int64 * GFB_MAX_RANK),
        ("size", c_uint64),
        ("place", c_uint32),
        ("index", c_uint32),
        ("offset", c_uint64),
        ("axis_names", c_char_p * GFB_MAX_RANK),
    )


class gfb_dimension(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("min", c_int64),
        ("max", c_int64),
        ("step", c_int64),
        ("initial", c_int64),
        ("follows_state", c_uint32),
    )


class gfb_size(ctypes.Structure):
    _fields_ = (("dimension", c_char_p), ("value", c_int64))


class gfb_model(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("producer", c_char_p),
        ("fingerprint", c_uint64),
        ("file_size", c_uint64),
        ("format_version", c_uint32),
        ("input_count", c_uint32),
        ("output_count", c_uint32),
        ("shape_count", c_uint32),
        ("property_count", c_uint32),
        ("target_count", c_uint32),
        ("section_count", c_uint32),
        ("self_test_count", c_uint32),
        ("dimension_count", c_uint32),
        ("graph_count", c_uint32),
        ("state_count", c_uint32),
    )


class gfb_graph(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("first_shape", c_uint32),
        ("shape_count", c_uint32),
        ("input_count", c_uint32),
        ("output_count", c_uint32),
    )


class gfb_property(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class gfb_bundle_options(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("flags", c_uint64))


class gfb_runtime_options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("flags", c_uint64),
        ("device", c_char_p),
        ("target", c_char_p),
        ("cache_dir", c_char_p),
        ("shape", c_uint32),
        ("flush_every", c_uint32),
        ("cl_device", c_void_p),
        ("cl_context", c_void_p),
        ("cl_queue", c_void_p),
        ("lookup", c_void_p),
        ("lookup_user", c_void_p),
    )


class gfb_device(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("platform_name", c_char_p),
        ("driver_version", c_char_p),
        ("identity", c_char_p),
        ("cl_platform", c_void_p),
        ("cl_device", c_void_p),
        ("features", c_uint64),
        ("global_memory", c_uint64),
        ("max_allocation", c_uint64),
        ("local_memory", c_uint64),
        ("max_group_size", c_uint64),
        ("max_group_dims", c_uint64 * 3),
        ("max_argument_bytes", c_uint64),
        ("device_class", c_uint32),
    )


class gfb_runtime_info(ctypes.Structure):
    _fields_ = (
        ("device", POINTER(gfb_device)),
        ("cl_context", c_void_p),
        ("cl_queue", c_void_p),
        ("context_ns", c_uint64),
        ("shape", c_uint32),
        ("target", c_uint32),
        ("code_kind", c_uint32),
        ("cached_programs", c_uint32),
        ("report", c_char_p),
        ("self_test", c_uint32),
    )


class gfb_target(ctypes.Structure):
    _fields_ = (("name", c_char_p),)


_library = ctypes.CDLL(str(PREFIX / "lib" / "libgpufuse.so.0"))


def _declare(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    function = _library[name]
    function.restype = result
    function.argtypes = arguments
    return function


_STATUS = c_int
_HANDLE = c_void_p
_NEW_HANDLE = POINTER(c_void_p)
_ERROR = POINTER(gfb_error)

gfb_version = _declare("gfb_version", c_char_p)
gfb_type_name = _declare("gfb_type_name", c_char_p, c_uint32)

gfb_bundle_open = _declare("gfb_bundle_open", _STATUS, c_char_p, POINTER(gfb_bundle_options), _NEW_HANDLE, _ERROR)
gfb_bundle_open_memory = _declare(
    "gfb_bundle_open_memory", _STATUS, c_void_p, c_size_t, POINTER(gfb_bundle_options), _NEW_HANDLE, _ERROR
)
gfb_bundle_close = _declare("gfb_bundle_close", None, _HANDLE)
gfb_bundle_model = _declare("gfb_bundle_model", POINTER(gfb_model), _HANDLE)
gfb_bundle_input = _declare("gfb_bundle_input", POINTER(gfb_tensor), _HANDLE, c_uint32, c_uint32)
gfb_bundle_output = _declare("gfb_bundle_output", POINTER(gfb_tensor), _HANDLE, c_uint32, c_uint32)
gfb_bundle_dimension = _declare("gfb_bundle_dimension", POINTER(gfb_dimension), _HANDLE, c_uint32, c_uint32)
gfb_bundle_graph = _declare("gfb_bundle_graph", POINTER(gfb_graph), _HANDLE, c_uint32)
gfb_bundle_state = _declare("gfb_bundle_state", POINTER(gfb_tensor), _HANDLE, c_uint32)
gfb_bundle_property = _declare("gfb_bundle_property", POINTER(gfb_property), _HANDLE, c_uint32)
gfb_bundle_shape_label = _declare("gfb_bundle_shape_label", c_char_p, _HANDLE, c_uint32)
gfb_bundle_target = _declare("gfb_bundle_target", POINTER(gfb_target), _HANDLE, c_uint32)

gfb_runtime_create = _declare("gfb_runtime_create", _STATUS, _HANDLE, POINTER(gfb_runtime_options), _NEW_HANDLE, _ERROR)
gfb_runtime_release = _declare("gfb_runtime_release", None, _HANDLE)
gfb_runtime_describe = _declare("gfb_runtime_describe", POINTER(gfb_runtime_info), _HANDLE)
gfb_select_shape = _declare("gfb_select_shape", _STATUS, _HANDLE, c_uint32, _ERROR)
gfb_select_graph = _declare("gfb_select_graph", _STATUS, _HANDLE, c_char_p, _ERROR)
gfb_set_sizes = _declare("gfb_set_sizes", _STATUS, _HANDLE, POINTER(gfb_size), c_uint32, _ERROR)
gfb_runtime_input = _declare("gfb_runtime_input", POINTER(gfb_tensor), _HANDLE, c_uint32)
gfb_runtime_output = _declare("gfb_runtime_output", POINTER(gfb_tensor), _HANDLE, c_uint32)
gfb_enqueue_input = _declare("gfb_enqueue_input", _STATUS, _HANDLE, c_char_p, c_void_p, c_size_t, _ERROR)
gfb_run = _declare("gfb_run", _STATUS, _HANDLE, _ERROR)
gfb_wait = _declare("gfb_wait", _STATUS, _HANDLE, _ERROR)
gfb_get_output = _declare("gfb_get_output", _STATUS, _HANDLE, c_char_p, c_void_p, c_size_t, _ERROR)
gfb_check_overflow = _declare("gfb_check_overflow", _STATUS, _HANDLE, POINTER(c_char_p), _ERROR)

gfb_runtime_state = _declare("gfb_runtime_state", POINTER(gfb_tensor), _HANDLE, c_uint32)
gfb_reset_state = _declare("gfb_reset_state", _STATUS, _HANDLE, _ERROR)
gfb_cut_state = _declare("gfb_cut_state", _STATUS, _HANDLE, c_int64, _ERROR)
gfb_set_seed = _declare("gfb_set_seed", _STATUS, _HANDLE, c_uint64, _ERROR)
gfb_get_state = _declare("gfb_get_state", _STATUS, _HANDLE, c_char_p, c_void_p, c_size_t, _ERROR)
gfb_set_state = _declare("gfb_set_state", _STATUS, _HANDLE, c_char_p, POINTER(c_int64), c_void_p, c_size_t, _ERROR)

gfb_devices_open = _declare("gfb_devices_open", _STATUS, c_void_p, _NEW_HANDLE, _ERROR)
gfb_devices_close = _declare("gfb_devices_close", None, _HANDLE)
gfb_devices_get = _declare("gfb_devices_get", POINTER(gfb_device), _HANDLE, c_uint32)


def decode(text: bytes) -> str:
    """A name from the model, which need not be valid UTF-8."""
    return text.decode(errors="backslashreplace")


def version() -> str:
    return decode(gfb_version())


def exception(error: gfb_error) -> Error:
    return Error(decode(error.message), Status(error.status), error.driver_code)


class Handle:
    """Owns what `create(*arguments, &handle, &error)` returns, and releases it with the last reference."""

    def __init__(self, create: Callable[..., int], release: Callable[..., None], *arguments: object) -> None:
        self.pointer = c_void_p()
        error = gfb_error()
        if create(*arguments, self.pointer, error):
            raise exception(error)
        # Not at exit, when a daemon thread may still be using it.
        weakref.finalize(self, release, self.pointer).atexit = False
