"""Measurements behind the figures in docs/benchmarks.md. Run one as `python -m benchmarks.NAME`.

`llama_server`, `random_models` and `room` are not commands: they set up what the tests use too.
"""
