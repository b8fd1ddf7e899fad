"""Building OpenCL programs, in a build worker and on the device alike."""

import re
import warnings
from typing import Any

from kernel_tuner_core.backends.opencl.platforms import cl
from kernel_tuner_core.errors import ProblemError, suggestion
from kernel_tuner_core.measure.device import VariantError
from kernel_tuner_core.measure.variant import Binary, Variant
from kernel_tuner_core.search.outcome import Status

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">].*$', re.MULTILINE)


class OpenCLCompiler:
    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def identity(self) -> str:
        device = self._queue.device
        return "|".join([device.platform.version, device.name, device.version, device.driver_version])

    def build(self, variant: Variant) -> Binary:
        program = _from_source(self._queue, variant)
        if variant.name not in (names := program.kernel_names.split(";")):
            raise ProblemError(
                f"The source has no kernel {variant.name!r}. {suggestion(variant.name, filter(None, names))}"
            )
        # PoCL generates code at the first launch, for that work-group size. Asking for a binary would only
        # add code for any size, which is never run. What it has built so far it keeps in a cache of its own.
        if "pocl" in self._queue.device.platform.version.lower():
            return Binary(b"")
        return Binary(bytes(program.binaries[0]))


def load_program(queue: Any, variant: Variant, binary: Binary) -> Any:
    if not binary.data:
        return _from_source(queue, variant)
    return _built(cl.Program(queue.context, [queue.device], [binary.data]), list(variant.options))


def _from_source(queue: Any, variant: Variant) -> Any:
    files = dict(variant.files)

    def inlined(include: re.Match[str]) -> str:
        text = files.get(include[1])
        return include[0] if text is None else _INCLUDE.sub(inlined, files.pop(include[1]))

    options = list(variant.options)
    source = _INCLUDE.sub(inlined, variant.source)
    if _INCLUDE.search(source):
        options += [
            f'-I "{folder}"' if " " in folder else f"-I {folder}" for folder in variant.include_folders
        ]
    if variant.headers:
        # Some drivers cache a build by its source alone, and would miss a change to a header.
        source += f"\n// {' '.join(digest for _, digest in variant.headers)}\n"
    return _built(cl.Program(queue.context, variant.with_defines(source)), options)


def _built(program: Any, options: list[str]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return program.build(options, cache_dir=False)
        except cl.Error as error:
            raise VariantError(Status.COMPILE, _compilers_text(str(error))) from None


def _compilers_text(message: str) -> str:
    """Without pyopencl's frame around it, and the name of the driver's temporary copy."""
    log = re.sub(r"\A.*?^Build on <.*?>:\s*$|^\(options: .*\Z", "", message, flags=re.DOTALL | re.MULTILINE)
    return re.sub(r"[^\s=]*/tempfile\S*?\.cl\b", "source", log).strip() or message
