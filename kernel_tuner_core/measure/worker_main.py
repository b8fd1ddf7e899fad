"""A worker process: it opens one device or compiler and calls its methods on request.

Its arguments are the descriptor of its socket and the modules to import before anything else.
"""

import os
import signal
import socket
import sys
import traceback
from importlib import import_module


def serve(connection: socket.socket) -> None:
    # Imported only now, since some modules must be the first to load their shared libraries.
    import resource
    import warnings

    from kernel_tuner_core.errors import ProblemError, TuningError
    from kernel_tuner_core.measure.channel import Channel
    from kernel_tuner_core.measure.device import VariantError

    # Crashes are routine here, and each would leave a core file the size of the arguments.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = Channel(connection)
    sys.path[:] = channel.receive()
    served = None
    while True:
        method, arguments, *earlier = channel.receive()
        kind = "value"
        value: object = None
        with warnings.catch_warnings(record=True) as caught:
            try:
                for deferred, its_arguments in earlier:
                    getattr(served, deferred)(*its_arguments)
                if served is None:
                    served = method(*arguments)
                else:
                    value = getattr(served, method)(*arguments)
            except (VariantError, ProblemError, TuningError) as error:
                kind, value = "raise", error
            except Exception:
                kind, value = "fault", traceback.format_exc()
        channel.send((kind, value, [str(warning.message) for warning in caught]))


if __name__ == "__main__":
    # Never closed here: the caller takes its closing to mean that this process has ended.
    CONNECTION = socket.socket(fileno=int(sys.argv[1]))
    CONNECTION.set_inheritable(False)
    # Ctrl-C never gets here, so this signal comes from a variant, and is a crash like any other.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        for module in sys.argv[2:]:
            import_module(module)
        serve(CONNECTION)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
