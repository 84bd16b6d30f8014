"""How this machine reaches package registries. A build that downloads is told this, and nothing else."""

import os

CERTIFICATE_FOLDER = "/toolkit/certificates"
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
_ROUTES = ("http_proxy", "https_proxy", "no_proxy", "npm_config_registry", "pip_index_url")


def download_settings() -> tuple[dict[str, str], dict[str, str]]:
    """The variables, and the host file behind each path that they name."""
    env = {name: value for name, value in os.environ.items() if name.lower() in _ROUTES}
    files = {}
    for name in _CERTIFICATES:
        if os.path.isfile(os.environ.get(name, "")):
            env[name] = f"{CERTIFICATE_FOLDER}/{name}"
            files[env[name]] = os.environ[name]
    return env, files
