"""One request's life, without I/O: bytes and the time go in, bytes come out."""
