"""Which driver runs which CUDA build, and which kernels run on which GPU."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum

from torchpit.evidence.doctor.facts import Gpu, Installation

# On Linux and on Windows. From CUDA 11 on, any driver of the same major version will do.
_OLDEST_DRIVERS: dict[tuple[int, ...], tuple[str, str]] = {
    (9, 0): ("384.81", "385.54"),
    (9, 2): ("396.26", "397.44"),
    (10, 0): ("410.48", "411.31"),
    (10, 1): ("418.39", "418.96"),
    (10, 2): ("440.33", "441.22"),
    (11,): ("450.80.02", "452.39"),
    (12,): ("525.60.13", "528.33"),
    (13,): ("580", "580"),
}
# Embedded chips share no kernels with the cards of their generation. 10.1 was renamed 11.0.
_EMBEDDED = {53: {53}, 62: {62}, 72: {72}, 87: {87}, 101: {101, 110}}


class Kernels(Enum):
    NATIVE = "native"
    JIT = "jit"  # the driver compiles them from PTX
    NONE = "none"


def numbers(version: str) -> tuple[int, ...]:
    """`2.5.1+cu121` is (2, 5, 1)."""
    found = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def capability_number(capability: str) -> int:
    """As the name of an architecture writes it: 12.0 is 120."""
    return int(capability.replace(".", ""))


def architectures_in(names: Iterable[str]) -> list[tuple[str, int, str]]:
    """`sm_90a` is ("sm", 90, "a")."""
    found = (re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name) for name in names)
    return [(each[1], int(each[2]), each[3]) for each in found if each]


def kernels_of(gpu: Gpu, found: Installation) -> Kernels | None:
    """None if the build does not say what it has."""
    built = architectures_in(found.build.architectures if found.build else ())
    number = capability_number(gpu.capability)
    kinds = {kind for kind, code, suffix in built if _runs(kind, code, suffix, number)}
    if kinds:
        return Kernels.NATIVE if "sm" in kinds else Kernels.JIT
    return Kernels.NONE if built else None


def _runs(kind: str, code: int, suffix: str, gpu: int) -> bool:
    if suffix == "a":
        return gpu == code
    if kind == "compute" and not suffix:
        return gpu >= code
    if code in _EMBEDDED:
        return gpu in _EMBEDDED[code]
    return gpu not in _EMBEDDED and gpu // 10 == code // 10 and gpu >= code


def oldest_driver(cuda: str, platform: str) -> str | None:
    version = numbers(cuda)
    drivers = _OLDEST_DRIVERS.get(version[:2]) or _OLDEST_DRIVERS.get(version[:1])
    return drivers[platform == "win32"] if drivers else None


def builds_for(supported: str) -> str:
    """Those that run on a driver for this CUDA. Not every driver for 11.0 runs all of 11.x."""
    version = numbers(supported)
    return f"a build for CUDA {f'{version[0]}.x' if version > (11, 0) else supported} or older"


def is_driver_behind(found: Installation) -> bool:
    """Whether the build's CUDA is newer than the driver's. It may run even so, but not by JIT."""
    built, supported = found.cuda_version, found.driver and found.driver.cuda
    return bool(built and supported and numbers(supported)[:2] < numbers(built)[:2])


def is_driver_too_old(found: Installation) -> bool:
    built, driver = found.cuda_version, found.driver
    if not built or not driver or found.gpus:
        return False
    oldest = oldest_driver(built, found.python.platform)
    is_below = bool(oldest and driver.version and numbers(driver.version) < numbers(oldest))
    if driver.cuda is None:
        return is_below
    is_same_family = 11 <= numbers(built)[0] == numbers(driver.cuda)[0]
    return is_driver_behind(found) and (is_below or not is_same_family)


def listed_devices(found: Installation) -> list[str]:
    return [entry.strip() for entry in (found.cuda_visible_devices or "").split(",")]


def visible_count(found: Installation) -> int | None:
    """How many GPUs `CUDA_VISIBLE_DEVICES` leaves: CUDA stops at the first entry that names none.

    None if it is not set, or that cannot be told.
    """
    if found.cuda_visible_devices is None or not found.driver_gpus:
        return None
    seen: set[int] = set()
    for entry in listed_devices(found):
        if entry.startswith(("GPU-", "MIG-")):
            return None
        number = re.match(r"\+?([0-9]{1,9})", entry)
        if number is None or int(number[1]) >= len(found.driver_gpus):
            break
        if int(number[1]) in seen:
            return 0  # a repeat voids the whole list
        seen.add(int(number[1]))
    return len(seen)
