"""Secrets and certificates. They are read at each use, so a renewed file is picked up.

No error message quotes the value of a `*_file` key, because people type the secret itself there.
"""

import os
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from agent.config.commands import Commands
from agent.config.delivery import Broker
from agent.config.notify import Notify, url_problem
from agent.config.section import Problem, Section
from agent.model.errors import ConfigError

_PEM_KEYS = ("ca_file", "cert_file", "key_file")
_MAX_SECRET_BYTES = 65_535
_MIN_COMMAND_SECRET_CHARS = 16

_S = TypeVar("_S", bound=Section)


class CredentialError(ConfigError):
    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"{key}: {advice}")
        self.problem = key, advice


def locate(root: _S, site_file: Path) -> _S:
    """A copy of the settings in which each `*_file` key holds an absolute path.

    The path is that of the systemd credential of that name, if there is one, and otherwise is
    relative to the site file. In a site's `secret_file`, `{site}` is filled in.
    """
    credentials, site = os.environ.get("CREDENTIALS_DIRECTORY"), getattr(root, "site", None)

    def located(value: Any, key: str = "") -> Any:
        if isinstance(value, Section):
            keys = value.__struct_fields__
            return replace(value, **{key: located(getattr(value, key), key) for key in keys})
        if isinstance(value, list):
            return [located(item) for item in value]
        if value is None or not key.endswith("_file"):
            return value
        name = value.replace("{site}", site) if key == "secret_file" and site else value
        # Path.exists can raise an error that quotes the name, which may be a secret.
        if credentials and os.path.exists(Path(credentials, name)):  # noqa: PTH110
            return str(Path(credentials, name))
        return str(site_file.absolute().parent / name)

    return located(root)  # type: ignore[no-any-return]


def credential_problems(section: Section) -> Iterator[Problem]:
    """A problem for each file that a section names and that cannot be used. Call `locate` first."""
    match section:
        case Broker():
            yield from _problems(password, section)
            unreadable = [error.problem for error in _unreadable_pem_files(section)]
            yield from unreadable or _problems(tls_context, section)
        case Notify():
            yield from _problems(notify_url, section)
        case Commands(secret_file=str(path)) if "{site}" not in path:
            yield from _problems(command_secret, section, "")


def password(broker: Broker) -> str | None:
    if broker.password_file is None:
        return broker.password
    return _one_line("password_file", broker.password_file, "the password")


def notify_url(entry: Notify) -> str:
    if entry.url_file is None:
        return entry.url or ""
    url = _one_line("url_file", entry.url_file, "the URL").strip()
    if problem := url_problem(url):
        raise CredentialError("url_file", f"this file's text {problem}")
    return url


def command_secret(commands: Commands, site: str) -> str:
    if commands.secret_file is None:
        raise CredentialError("secret_file", "remote commands need `commands: {secret_file: FILE}`")
    # In the office the name may come from the broker.
    if "{site}" in commands.secret_file and (".." in site.split("/") or "\0" in site):
        raise CredentialError("secret_file", "this name is no file's; give it a plainer `site`")
    path = commands.secret_file.replace("{site}", site)
    secret = _one_line("secret_file", path, "the secret").strip()
    if len(secret) < _MIN_COMMAND_SECRET_CHARS:
        # Whoever sees one signed command can test guesses of the secret offline.
        advice = "this secret is too short to resist guessing; make one with `openssl rand -hex 32`"
        raise CredentialError("secret_file", advice)
    return secret


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    if not broker.tls:
        return None
    for error in _unreadable_pem_files(broker):
        raise error
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except ssl.SSLError:
        advice = "this file holds no certificate; save it in PEM form"
        raise CredentialError("ca_file", advice) from None
    # Python 3.13 turns this on, and then refuses most home-made authorities that 3.11 accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.alpn is not None:
        context.set_alpn_protocols([broker.alpn])
    if broker.cert_file is not None:
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except ssl.SSLError:
            raise CredentialError(
                "cert_file",
                "this certificate and its key do not load; "
                "they must be a pair, in PEM form, with no pass phrase",
            ) from None
    return context


def _problems(read: Callable[..., object], *arguments: object) -> Iterator[Problem]:
    """Calls `read`, and yields the problem if it raises CredentialError."""
    try:
        read(*arguments)
    except CredentialError as error:
        yield error.problem


def _one_line(key: str, path: str, what: str) -> str:
    """The single line that a secret's file holds. `key` and `what` are for the error message."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_SECRET_BYTES + 1).rstrip("\n")
    except OSError as error:
        raise _unreadable(key, error) from None
    except UnicodeError:
        text = ""
    if not text.strip() or "\n" in text or "\0" in text or len(text.encode()) > _MAX_SECRET_BYTES:
        raise CredentialError(key, f"this file must hold {what} alone, as one line of UTF-8 text")
    return text


def _unreadable_pem_files(broker: Broker) -> Iterator[CredentialError]:
    for key in _PEM_KEYS:
        if (path := getattr(broker, key)) is not None:
            try:
                Path(path).open("rb").close()
            except OSError as error:
                yield _unreadable(key, error)


def _unreadable(key: str, error: OSError) -> CredentialError:
    if isinstance(error, PermissionError):
        fix = "let the agent's user read it, or pass it to the service with LoadCredential="
    else:
        fix = (
            "this key takes the name of a file, not its content; put that file beside the "
            "site file, give its whole path, or pass it to the service with LoadCredential="
        )
    return CredentialError(key, f"cannot read the file named here ({error.strerror}); {fix}")
