"""The benchmarks are too slow to run here, so this at least notices a name that has moved."""

import importlib
import pkgutil

import benchmarks


def test_every_benchmark_can_be_imported():
    names = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    assert "benchmarks.instruments.plain" in names
    for name in names:
        importlib.import_module(name)
