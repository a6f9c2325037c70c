"""The checks and benchmarks that need a GPU. `gpu.sh` starts them."""
