"""Serve a GGUF model on 127.0.0.1 with llama.cpp's server, until interrupted."""

import argparse
import signal
from pathlib import Path

MODEL = Path.home() / ".cache/orchestrator-tests/granite-4.0-350m-q8_0.gguf"
SINGLE_THREAD_ENVIRONMENT = {"OMP_THREAD_LIMIT": "1"}
"""For tests: llama.cpp's threads spin while they wait for each other, which wastes cores that other workers need."""


def serve_model(port: int, window: int, model: Path) -> None:
    import xllamacpp  # Deferred, so that tests can import MODEL without it.

    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(model)
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = port
    parameters.n_ctx = window
    parameters.use_jinja = True  # Tool calls need the model's own chat template.
    server = xllamacpp.Server(parameters)
    print(f"Serving {model.name} at {server.listening_address}/v1", flush=True)
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(
            signal_number, signal.SIG_DFL
        )  # There is nothing to save, so do not wait for a reply in progress.
    signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", metavar="PORT", type=int)
    parser.add_argument("window", metavar="N_CTX", type=int, nargs="?", default=16384, help="default: %(default)s")
    parser.add_argument("model", metavar="GGUF", type=Path, nargs="?", default=MODEL, help="default: %(default)s")
    arguments = parser.parse_args()
    if not arguments.model.is_file():
        parser.error(f"{arguments.model} does not exist; .ci/prepare-model makes the default model")
    serve_model(arguments.port, arguments.window, arguments.model)


if __name__ == "__main__":
    main()
