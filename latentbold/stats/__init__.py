"""Statistics that several packages share: linear models, permutation and model selection."""
