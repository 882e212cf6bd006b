"""The machine's OpenCL devices."""

from dataclasses import dataclass

from . import _cpu_driver
from . import _loader as c

_KINDS = {c.GFB_CLASS_CPU: "cpu", c.GFB_CLASS_GPU: "gpu"}


@dataclass(frozen=True)
class Device:
    name: str
    platform: str
    driver_version: str
    kind: str  # "cpu", "gpu" or "other"
    memory_bytes: int


def describe(device: c.gfb_device) -> Device:
    return Device(
        name=c.decode(device.name),
        platform=c.decode(device.platform_name),
        driver_version=c.decode(device.driver_version),
        kind=_KINDS.get(device.device_class, "other"),
        memory_bytes=device.global_memory,
    )


def get_devices() -> list[Device]:
    """Every device, in the order in which `device=` counts them. Raises Error when there is none."""
    _cpu_driver.load()
    handle = c.Handle(c.gfb_devices_open, c.gfb_devices_close, None)
    devices: list[Device] = []
    while device := c.gfb_devices_get(handle.pointer, len(devices)):
        devices.append(describe(device.contents))
    return devices
