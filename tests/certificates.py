"""A temporary certificate authority, for tests of TLS against real servers."""

from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization


@dataclass(frozen=True)
class Certificates:
    """PEM files. The certificate is valid for localhost and 127.0.0.1, for server or client authentication."""

    ca: Path
    cert: Path
    key: Path  # PKCS #8, unencrypted
    key_and_cert: Path


def make_certificates(directory):
    directory.mkdir(parents=True, exist_ok=True)
    files = Certificates(*(directory / f"{name}.pem" for name in ("ca", "cert", "key", "key_and_cert")))
    authority = trustme.CA()
    leaf = authority.issue_cert("localhost", "127.0.0.1")
    # Java reads only PKCS #8 keys.
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    files.ca.write_bytes(authority.cert_pem.bytes())
    files.cert.write_bytes(leaf.cert_chain_pems[0].bytes())
    files.key.write_bytes(key)
    files.key_and_cert.write_bytes(key + files.cert.read_bytes())
    return files
