"""`rediss://` verifies the server's certificate and name."""

import subprocess

import pytest
from kombu.exceptions import OperationalError

from executions.broker import app
from tests.support.product import free_port
from tests.support.servers import Redis


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The port of a Redis whose self-signed certificate is for 127.0.0.1, and that certificate."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis("--save", "", "--tls-port", str(port), "--tls-auth-clients", "no", *files):
        yield port, certificate


@pytest.fixture
def ping(settings):
    def ping(url):
        settings.DURABLE_BROKER_URL = url
        with app.celery.__wrapped__().connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    return ping


@pytest.mark.parametrize("query", ["", "?ssl_check_hostname=false"])
def test_a_certificate_that_nobody_vouches_for_is_refused(server, ping, query):
    with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
        ping(f"rediss://127.0.0.1:{server[0]}/0{query}")


def test_a_private_authority_is_trusted_for_the_right_name_only(server, ping):
    port, certificate = server
    assert ping(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
    with pytest.raises(OperationalError, match="Hostname mismatch"):
        ping(f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}")


def test_verification_can_be_switched_off(server, ping):
    assert ping(f"rediss://127.0.0.1:{server[0]}/0?ssl_cert_reqs=none")
