"""Service processes forked from one that has done the imports, which are most of a start."""

import multiprocessing
import os
import sys

from tests.support.deployment import ServiceProcess

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "visitprofiles.cli.serving",
        "visitprofiles.sources.kafka",
        "visitprofiles.store.redis",
        "visitprofiles.web.server",
        "numba.core.registry",
        "numba.np.arrayobj",
        "numba.np.arraymath",
        "scipy.linalg",
        __name__,
    ]
)


class ForkedService(ServiceProcess):
    def launch(self):
        (output := self.folder / "output").touch()
        arguments = [*map(str, self.arguments), "--port", str(self.port)]
        self.process = _Fork(target=_main, args=(arguments, self.environment, output))
        self.process.start()


class _Fork(_FORKS.Process):
    """Has what `Server` uses of `subprocess.Popen`."""

    def poll(self):
        return self.exitcode

    def wait(self, seconds=None):
        self.join(seconds)
        assert self.exitcode is not None, f"still running after {seconds} s"
        return self.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)


def _main(arguments, environment, output):
    from visitprofiles.cli import main

    with output.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.update(environment)
    sys.argv[1:] = arguments
    main()
