"""The proxy's CA and the scripted provider's certificate, each made once per test process."""

import atexit
import datetime
import functools
import ipaddress
import shutil
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mitmproxy.certs import CertStore

PROVIDER_NAMES = (
    "*.anthropic.com",
    "*.deepseek.com",
    "*.example.com",
    "*.googleapis.com",
    "*.openai.com",
    "chatgpt.com",
    "localhost",
    "ollama.com",
)


def _scratch_folder():
    folder = tempfile.mkdtemp(prefix="projector-certificates-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@functools.cache
def proxy_confdir():
    """A confdir that already holds a CA, to be copied for each proxy."""
    folder = _scratch_folder()
    CertStore.from_store(folder, "mitmproxy", key_size=2048)
    return folder


def proxy_ca():
    return proxy_confdir() / "mitmproxy-ca-cert.pem"


@functools.cache
def provider_certificate():
    """One PEM file with a self-signed certificate and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "scripted provider")])
    hosts = [*map(x509.DNSName, PROVIDER_NAMES), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    path = _scratch_folder() / "provider.pem"
    path.write_bytes(
        certificate.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path
