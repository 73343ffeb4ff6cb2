"""A server with mutual TLS and tokens."""

import subprocess

import gemmtune
import pytest
from support import PREFIX, run


def test_configure_takes_credentials(tmp_path):
    cert, key, token = (tmp_path / name for name in ("both.pem", "both.key", "token"))
    certify = "openssl req -x509 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(*certify.split(), "-out", cert, "-keyout", key)
    token.write_text("0123456789abcdef\n")
    (tmp_path / "tokens").write_text("lookup 0123456789abcdef\n")
    command = [
        PREFIX / "bin" / "gemmtune",
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--db",
        "winners.db",
    ]
    command += ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert]
    command += ["--tokens", "tokens", "--default-role", "none"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            tls = {"server": address, "tls_ca": cert, "tls_cert": cert, "tls_key": key}
            gemmtune.configure(**tls)
            with pytest.raises(gemmtune.Error, match="a token is needed"):
                gemmtune.tune(shape="1x64x64", device="cpu")
            gemmtune.configure(**tls, token_file=token)
            with pytest.raises(gemmtune.Error, match="needs the role tune"):
                gemmtune.tune(shape="1x64x64", device="cpu")
        finally:
            server.kill()
