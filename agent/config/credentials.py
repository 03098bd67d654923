"""Passwords and certificates. They are read at each connection, so a renewed file is picked up."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from agent.config.delivery import Broker
from agent.config.site import Site
from agent.model.errors import ConfigError

_FILE_KEYS = ("password_file", "ca_file", "cert_file", "key_file")
_MAX_PASSWORD_BYTES = 65_535

_B = TypeVar("_B", bound=Broker)


def locate(site: Site, site_file: Path) -> Site:
    """Make each relative path whole: the systemd credential of that name, or else a file
    beside the site file."""
    folder = site_file.absolute().parent
    upstream = site.upstream and _locate(site.upstream, folder)
    return replace(site, local=_locate(site.local, folder), upstream=upstream)


def credential_problems(site: Site) -> Iterator[str]:
    """A sentence for each file of a located site that cannot be used."""
    for name, broker in (("local", site.local), ("upstream", site.upstream)):
        if broker is not None:
            yield from (f"{name}.{problem}" for problem in _problems(broker))


def password(broker: Broker) -> str | None:
    if broker.password_file is None:
        return broker.password
    try:
        with Path(broker.password_file).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_PASSWORD_BYTES + 1).rstrip("\n")
    except OSError as error:
        raise _unreadable("password_file", broker.password_file, error) from None
    except UnicodeError:
        text = ""
    if not text or "\n" in text or "\0" in text or len(text.encode()) > _MAX_PASSWORD_BYTES:
        raise ConfigError(
            f"password_file: {broker.password_file} must hold the password alone, "
            "as one line of UTF-8 text"
        )
    return text


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    if not broker.tls:
        return None
    for error in _unreadable_pem_files(broker):
        raise error
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except ssl.SSLError:
        raise ConfigError(
            f"ca_file: {broker.ca_file} holds no certificate; save it in PEM form"
        ) from None
    # Python 3.13 turns this on, and then refuses most home-made authorities that 3.11 accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.alpn is not None:
        context.set_alpn_protocols([broker.alpn])
    if broker.cert_file is not None:
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except ssl.SSLError:
            raise ConfigError(
                f"cert_file: {broker.cert_file} and its key do not load; "
                "they must be a pair, in PEM form, with no pass phrase"
            ) from None
    return context


def _problems(broker: Broker) -> Iterator[ConfigError]:
    yield from (unreadable := list(_unreadable_pem_files(broker)))
    for read in (password,) if unreadable else (password, tls_context):
        try:
            read(broker)
        except ConfigError as error:
            yield error


def _unreadable_pem_files(broker: Broker) -> Iterator[ConfigError]:
    for key in _FILE_KEYS[1:]:
        if (path := getattr(broker, key)) is not None:
            try:
                Path(path).open("rb").close()
            except OSError as error:
                yield _unreadable(key, path, error)


def _locate(broker: _B, folder: Path) -> _B:
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    paths = {}
    for key in _FILE_KEYS:
        if (name := getattr(broker, key)) is not None:
            is_credential = credentials and Path(credentials, name).exists()
            paths[key] = str(Path(credentials or "", name) if is_credential else folder / name)
    return replace(broker, **paths)


def _unreadable(key: str, path: str, error: OSError) -> ConfigError:
    return ConfigError(
        f"{key}: cannot read {path} ({error.strerror}); "
        "correct the path, or pass the file to the service with LoadCredential="
    )
