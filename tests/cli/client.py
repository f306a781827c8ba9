"""A client that knows of the proxy only through its environment: asks each URL for a model, and prints the answers."""

import json
import os
import sys
from urllib.request import Request, urlopen

assert os.environ["https_proxy"].startswith("http://127.0.0.1:"), "this client must not leave the machine"
assert not os.environ["no_proxy"], "this client must not leave the machine"

model, *urls = sys.argv[1:]
for url in urls:
    body = {"model": model, "stream": False, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
    request = Request(url, json.dumps(body).encode(), {"x-api-key": os.environ.get("ANTHROPIC_API_KEY", "")})
    with urlopen(request) as response:
        print(response.read().decode())
