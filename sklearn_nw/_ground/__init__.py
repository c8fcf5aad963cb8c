"""Ground: kernels, geometry, mergeable sums, threads and input checks."""
