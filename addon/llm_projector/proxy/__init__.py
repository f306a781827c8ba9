"""The only package that imports mitmproxy."""
