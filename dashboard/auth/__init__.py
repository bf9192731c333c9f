"""Who gets in. The `Gate` enforces the rules; a `Door` says who a request comes from."""
