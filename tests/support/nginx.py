"""A real nginx on loopback that ends TLS, with a certificate made for the test."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.waiting import eventually, missing

_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate localhost.pem; ssl_certificate_key localhost.key;
        {location}
    }}
}}
"""


def write_certificate(folder):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "localhost.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "localhost.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@contextmanager
def nginx(folder, port, location):
    """Serves https://localhost:port with this `location` block, and yields the path of its certificate."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        missing("nginx")
    folder.mkdir()
    write_certificate(folder)
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(port=port, location=location))

    def listens():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as server:
        try:
            eventually(listens, what="nginx to listen")
            yield folder / "localhost.pem"
        finally:
            server.terminate()
