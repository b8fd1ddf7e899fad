"""The user's compiler options, in one spelling that both NVRTC and nvcc read."""

import re
from collections.abc import Iterable

from kernel_tuner_core.errors import ProblemError

_ARCHITECTURE = ("-arch=", "--gpu-architecture=")
_NATIVE = ("-arch=native", "--gpu-architecture=native")
_GENERATE = ("-gencode=", "--generate-code=")
_RELOCATABLE = ("-rdc=true", "--relocatable-device-code=true", "-dc", "--device-c")
_HOST_ONLY = re.compile(r"-O\d$|--optimize=|-Xcompiler=|--compiler-options=|-ccbin=|--compiler-bindir=")
_ATTACHED = {"-I", "-D", "-U"}
_WITH_VALUE = {
    *("-arch", "--gpu-architecture", "-gencode", "--generate-code", "-std", "--std"),
    *("-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-ccbin", "--compiler-bindir"),
    *("-maxrregcount", "--maxrregcount", "-include", "--pre-include", "--include-path", "--define-macro"),
    *("-rdc", "--relocatable-device-code"),
}


def options_for(given: Iterable[str], architecture: str) -> list[str]:
    """Each option with its value in one word, and `architecture` unless the user named another."""
    options = [option for option in _joined(given) if option not in _NATIVE]
    for option in options:
        if option in _RELOCATABLE:
            raise ProblemError(
                f"The compiler option {option} is not supported: relocatable device code, and so dynamic "
                "parallelism, needs a link step. Tune a kernel that is whole in one source."
            )
    if not any(option.startswith(_ARCHITECTURE + _GENERATE) for option in options):
        options.append(f"-arch={architecture}")
    return options


def virtual_only(options: Iterable[str]) -> bool:
    """Whether the user asked for PTX of some generation, and left the machine code open."""
    return any(option.startswith(_ARCHITECTURE) and "=compute_" in option for option in options)


def without_host_options(options: Iterable[str]) -> list[str]:
    """NVRTC refuses options such as `-O3`, which in nvcc reach only the host's code."""
    return [option for option in options if not _HOST_ONLY.match(option)]


def _joined(given: Iterable[str]) -> list[str]:
    options = []
    words = (word.strip() for word in given if word.strip())
    for word in words:
        flag, _, value = word.partition(" ")
        if flag in _ATTACHED | _WITH_VALUE:
            options.append(flag + ("" if flag in _ATTACHED else "=") + (value.strip() or next(words, "")))
        else:
            options.append(word)
    return options
