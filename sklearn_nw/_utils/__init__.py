"""Arrays, threads, mergeable sums and checks of arguments."""
