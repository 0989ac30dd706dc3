"""How far to trust the steps: held-out figures, agreement and the baselines."""
