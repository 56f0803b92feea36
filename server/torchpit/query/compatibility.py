"""Which driver runs which CUDA build, and which kernels run on which GPU."""

from torchpit.evidence.doctor.compatibility import (
    Kernels,
    architectures_in,
    builds_for,
    capability_number,
    is_driver_behind,
    is_driver_too_old,
    kernels_of,
    listed_devices,
    numbers,
    oldest_driver,
    visible_count,
)

__all__ = [
    "Kernels", "architectures_in", "builds_for", "capability_number", "is_driver_behind",
    "is_driver_too_old", "kernels_of", "listed_devices", "numbers", "oldest_driver",
    "visible_count",
]  # fmt: skip
