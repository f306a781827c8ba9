"""A CA bundle for clients. Most CA variables replace a client's roots, so ours must come with all the others."""

import hashlib
import os
import re
import ssl
from collections.abc import Mapping
from pathlib import Path

import certifi

from llm_projector.cli.errors import CommandError

CA_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def named_files(environment: Mapping[str, str]) -> list[str]:
    return [path for name in CA_VARIABLES if os.path.isfile(path := environment.get(name, ""))]


def roots(environment: Mapping[str, str], *more: Path) -> str:
    """Mozilla's, the system's and the user's certificates, each once. A private key in those files is left behind."""
    files = {certifi.where(), ssl.get_default_verify_paths().openssl_cafile, *named_files(environment), *map(str, more)}
    texts = [Path(file).read_text("latin-1") for file in files if os.access(file, os.R_OK)]
    texts += map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(binary_form=True))
    bodies = {"\n".join(body.split()) for text in texts for body in _CERTIFICATE.findall(text)}
    return "".join(f"{ssl.PEM_HEADER}\n{body}\n{ssl.PEM_FOOTER}\n" for body in sorted(bodies))


def bundle(ca: Path, environment: Mapping[str, str]) -> Path:
    """Kept beside the CA and named by its content, so that shells with different roots never overwrite each other's."""
    source = ca if ca.exists() else ca.with_name("mitmproxy-ca.pem")  # a CA of the user's own is this one file
    if not os.access(source, os.R_OK):
        raise CommandError(f"cannot read the proxy's certificate, {ca}")
    content = roots(environment, source).encode()
    path = ca.with_name(f"projector-bundle-{hashlib.sha256(content).hexdigest()[:12]}.pem")
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}") from None
    return path
