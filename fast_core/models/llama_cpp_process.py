"""llama.cpp's own server, from the `xllamacpp` wheel, as a program.

It reads its `Settings` as a line of JSON, prints its address, and ends when its input closes.
"""

import json
import os
import sys
from dataclasses import dataclass

import psutil

SLOTS = 4  # Answers that it writes at once. Each keeps its last prompt, to read only what is new.
CACHED_TOKENS = 8_192  # Over all the slots.
NICENESS = 10


@dataclass(frozen=True)
class Settings:
    file: str
    key: str
    threads: int
    on_gpu: bool


def main() -> None:
    import xllamacpp

    settings = Settings(**json.loads(sys.stdin.readline()))
    # It takes every core, and gives way to people's votes.
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", NICENESS))
    address_goes_to = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints belongs in the log.

    parameters = xllamacpp.CommonParams()
    parameters.model.path = settings.file
    parameters.n_gpu_layers = -1 if settings.on_gpu else 0
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = settings.threads
    parameters.n_parallel = SLOTS
    parameters.n_ctx = CACHED_TOKENS
    parameters.kv_unified = True
    parameters.fit_params = False
    # The weights are rearranged for this processor, so a mapped file would hold them twice.
    parameters.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    parameters.cache_ram_mib = 0  # Or old prompts may take up to 8 GB.
    parameters.cache_idle_slots = False
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [settings.key]
    parameters.ui = parameters.endpoint_slots = False
    parameters.verbosity = 1  # Errors alone, so that no prompt is logged.
    server = xllamacpp.Server(parameters)

    print(server.listening_address, file=address_goes_to, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
