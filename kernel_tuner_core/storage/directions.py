"""Whether more is better, for the objectives that go by a customary name."""

_LOWER = {"time", "energy", "cost", "loss", "nvml_energy", "totalduration"}
_HIGHER = {"fitness", "score", "gflop/s", "tflop/s", "gb/s", "tb/s"}
_HIGHER |= {"gflops/w", "tflops/w", "gflop/j", "tflop/j"}


def higher_is_better(name: str) -> bool | None:
    """None if the name does not say."""
    return True if name.lower() in _HIGHER else False if name.lower() in _LOWER else None
