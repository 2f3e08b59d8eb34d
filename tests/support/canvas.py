"""Run the installed command's canvas server as a context manager."""

import signal


class CanvasProcess:
    def __init__(self, user, *flags):
        self.process = user.start("canvas", "--no-open", "--port", "0", *flags)
        self.address = self.process.stdout.readline().strip()
        self.origin, _, self.token = self.address.partition("/?token=")
        assert self.token, self.process.stderr.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        try:
            _, stderr = self.process.communicate(timeout=20)
        finally:
            self.process.kill()
        assert "Traceback" not in stderr, stderr
