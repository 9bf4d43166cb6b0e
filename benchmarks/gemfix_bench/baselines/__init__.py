"""The peers. Each module here offers some through the hook in `gemfix_bench.methods`."""
