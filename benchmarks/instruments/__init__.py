"""What the benchmarks measure with: a memory gauge, plain implementations and public labels."""
