"""A device's limits, and whether a launch keeps within them."""

import math
from collections.abc import Mapping

from kernel_tuner_core.measure.device import Launch, VariantError
from kernel_tuner_core.search.outcome import Status

ATTRIBUTES = (
    "COMPUTE_CAPABILITY_MAJOR",
    "COMPUTE_CAPABILITY_MINOR",
    "MULTIPROCESSOR_COUNT",
    "WARP_SIZE",
    "MAX_THREADS_PER_BLOCK",
    "MAX_THREADS_PER_MULTIPROCESSOR",
    *(f"MAX_{what}_DIM_{axis}" for what in ("BLOCK", "GRID") for axis in "XYZ"),
    "MAX_REGISTERS_PER_BLOCK",
    "MAX_SHARED_MEMORY_PER_BLOCK",
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "TOTAL_CONSTANT_MEMORY",
    "L2_CACHE_SIZE",
    "GLOBAL_MEMORY_BUS_WIDTH",
)


def check_fit(launch: Launch, device: Mapping[str, int], kernel: Mapping[str, int]) -> None:
    """Both mappings hold attributes under the driver's names."""
    if cause := _misfit(launch, device, kernel):
        raise VariantError(Status.CONSTRAINTS, cause)


def _misfit(launch: Launch, device: Mapping[str, int], kernel: Mapping[str, int]) -> str | None:
    for what, sizes in (("block", launch.group_size), ("grid", launch.groups)):
        for axis, size in zip("xyz", sizes, strict=True):
            limit = device[f"MAX_{what}_DIM_{axis}".upper()]
            if not 1 <= size <= limit:
                return f"The {what} is {size} along {axis}, and the device allows 1 to {limit}."
    threads = math.prod(launch.group_size)
    if threads > device["MAX_THREADS_PER_BLOCK"]:
        return f"The block has {threads} threads, and the device allows {device['MAX_THREADS_PER_BLOCK']}."
    if threads > kernel["MAX_THREADS_PER_BLOCK"]:
        return (
            f"The block has {threads} threads, and this kernel allows {kernel['MAX_THREADS_PER_BLOCK']}, "
            f"because of its {kernel['NUM_REGS']} registers per thread or its __launch_bounds__."
        )
    static = kernel["SHARED_SIZE_BYTES"]
    limit = max(device["MAX_SHARED_MEMORY_PER_BLOCK"], device["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"])
    if static + launch.shared_bytes > limit:
        return (
            f"The block needs {static} bytes of static and {launch.shared_bytes} of dynamic shared memory, "
            f"and the device allows {limit} in all."
        )
    return None
