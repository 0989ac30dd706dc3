"""A real `llama-server` on loopback, serving the very weights that transformers loads."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from huggingface_hub import snapshot_download

from fast_core.models.downloading import SOURCE_FILES

PROGRAM = shutil.which("llama-server")


def _is_up(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


@contextmanager
def serve(command: list[str]) -> Iterator[str]:
    """Run a server that takes --host and --port and has /health, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                if _is_up(url):
                    yield url
                    return
                time.sleep(0.2)
            raise RuntimeError(f"{command[0]} stopped with exit code {process.returncode}")
        finally:
            with suppress(psutil.NoSuchProcess):
                # vLLM starts an engine process of its own.
                children = psutil.Process(process.pid).children(recursive=True)
                for started in [*children, process]:
                    started.kill()


@contextmanager
def llama_server(name: str, scratch: Path, *flags: str) -> Iterator[str]:
    """Convert the named model, serve it, and yield the server's address."""
    assert PROGRAM, "llama-server is not on the PATH"
    from fast_core.models import converting  # A GPU machine that runs vLLM need not have `gguf`.

    path = scratch / "model.gguf"
    folder = snapshot_download(name, allow_patterns=SOURCE_FILES)
    converting.convert(Path(str(folder)), path, "F32")
    with serve([PROGRAM, "--model", str(path), "--offline", "--ctx-size", "4096", *flags]) as url:
        yield url
