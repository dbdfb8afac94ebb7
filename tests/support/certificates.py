"""A certificate authority for tests, made with openssl."""

import subprocess

from tests.support import needs

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def openssl(*arguments):
    subprocess.run([needs.program("openssl"), *map(str, arguments)], check=True, capture_output=True)


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.cert, self.key = folder, folder / "ca.crt", folder / "ca.key"
        openssl(
            "req", "-x509", *_NEW_KEY, "-subj", f"/CN={folder.name}", "-keyout", self.key, "-out", self.cert
        )

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1", days=30):
        """The paths of a certificate and its key. With negative `days` it has expired."""
        cert, key, request, extensions = (
            self.folder / f"{name}.{end}" for end in ("crt", "key", "csr", "ext")
        )
        extensions.write_text(f"subjectAltName={hosts}\n")
        openssl("req", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", key, "-out", request)
        signer = ("-CA", self.cert, "-CAkey", self.key, "-CAcreateserial")
        openssl("x509", "-req", "-in", request, *signer, "-days", days, "-extfile", extensions, "-out", cert)
        return cert, key

    def mosquitto_settings(self, **options):
        cert, key = self.issue("broker", **options)
        return f"cafile {self.cert}\ncertfile {cert}\nkeyfile {key}\n"
