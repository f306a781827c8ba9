"""`make bench`: the proxy's CPU cost for every pair and transport, beside bare mitmdump. Linux only."""
