"""Detect secret and auto-executed files by name. Matching is case-insensitive, like some file systems."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath

_SECRET_NAMES = frozenset(
    """.envrc .netrc _netrc .pgpass pgpass.conf .pypirc .npmrc .git-credentials .htpasswd .dockercfg .dockerconfigjson
    .s3cfg .boto .my.cnf .mylogin.cnf .pg_service.conf .vault-token .vault_pass .vault-pass .vault_password .terraformrc
    .authinfo .secret .secrets .credentials .dev.vars kubeconfig kubeconfig.yaml kubeconfig.yml rclone.conf token.json
    token.pickle oauth.sqlite3 local.settings.json wp-config.php""".split()
)
_SECRET_BY_DIRECTORY = {
    ".aws": "credentials",
    ".cargo": "credentials",
    ".gem": "credentials",
    ".kube": "config",
    ".docker": "config.json",
    ".composer": "auth.json",
    ".m2": "settings.xml",
    "gh": "hosts.yml",
    "huggingface": "token",
}
_SECRET_DIRECTORIES = frozenset({"secrets", ".secrets"})
_PROJECT_FILE = r"\.|(?:readme|license|makefile|dockerfile|build|owners|package|tsconfig|requirements|kustomization)\b"
_SECRET_PREFIXES = (".env.", ".env-", ".env_", ".env~")
_SECRET_SUFFIXES = (
    *(".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".keytab", ".kdbx", ".ovpn"),
    *(".tfstate", ".tfvars", ".tfvars.json", ".kubeconfig", ".secret", ".secrets"),
)
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".xml", ".csv", ".txt")
_CREDENTIAL_DATA = (
    r"(?:^|[._ -])(?:secrets?|credentials|creds|passwords|api[_-]?keys?|access[_-]?keys)\."
    r"|(?:service[_-]?account(?:[_-]?key)?\.|client_secret.*|adminsdk.*|(?:sa|gcp|private)[_-]key\.)json$"
)
_BACKUP_MARKER = (
    r"^(?:copy of |\.?#|\._)|[~#]+$|\.~\d+~$| ?\([^()]*\)|\.(?:bak|backup|old|orig)[_-][^.]*"
    r"|[._ -]+(?:bak|bkp?|backup|old|orig|original|saved?|sw[m-p]|te?mp|copy|prev|previous|new|rej|disabled|dpkg"
    r"|rpmsave|gz|bz2|xz|zip|\d[\dtz:]*+)\d*(?=[._ ~-]|$)"
)
_SSH_KEYS = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_SSH_PUBLIC_FILES = ("config", "known_hosts", "authorized_keys")
_TEMPLATE_WORDS = frozenset({"example", "sample", "template", "tmpl", "tpl", "dist", "schema"})
_PUBLIC_WORDS = frozenset({"pub", "public", "pubkey"})
_CERTIFICATE_WORDS = frozenset({"cert", "cacert", "certificate", "crt", "chain", "fullchain"})

_AUTO_EXECUTED_NAMES = frozenset(
    {".git", ".gitconfig", ".githooks", ".husky", ".hg", ".minillm", ".vscode", ".idea", ".devcontainer", ".ssh"}
    | {".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", ".mcp.json", ".envrc"}
    | {".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshrc", ".zshenv", ".zprofile"}
)
_SECRET_VARIABLE_WORDS = frozenset({"APIKEY", "CREDENTIALS", "KEY", "PASSWD", "PASSWORD", "SECRET", "TOKEN"})

HOME_CREDENTIAL_PATHS = """.minillm .ssh .gnupg .aws .azure .kube .docker .password-store .pki .mozilla
    .thunderbird .env .netrc
    .pgpass .my.cnf .pypirc .npmrc .git-credentials .vault-token .Xauthority .bash_history .zsh_history .claude
    .claude.json .codex .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .cache/huggingface/stored_tokens .local/share/keyrings
    .config/gh .config/gcloud .config/git/credentials .config/glab-cli .config/op .config/rclone .config/sops
    .config/chromium .config/google-chrome""".split()
"""Credential locations, relative to the home directory."""


def is_secret_variable(name: str) -> bool:
    return name.upper().rpartition("_")[2] in _SECRET_VARIABLE_WORDS


def is_possibly_sensitive(name: str) -> bool:
    """Prefilter `name` cheaply. If False, only the parent directory can make the file sensitive."""
    name = name.casefold()
    is_listed = (
        name in _SECRET_BY_DIRECTORY
        or name in _SECRET_DIRECTORIES
        or name in _AUTO_EXECUTED_NAMES
        or name == "workflows"
    )
    return is_listed or any(map(_is_secret_name, _list_original_names(name)))


def is_secret(path: PurePath | str) -> bool:
    """Return whether `path` names a credential file. Templates, certificates and public keys are not secret.

    A string must be a normalized POSIX path.
    """
    path = path if isinstance(path, str) else path.as_posix()
    folded = f"//{path.casefold()}"
    _, directory, name = folded.rsplit("/", 2)
    names = _list_original_names(name)
    if directory == ".ssh":  # A key there can have any name.
        return not any(each.endswith(".pub") or each.startswith(_SSH_PUBLIC_FILES) for each in names)
    if "/.minillm/oauth/" in folded:
        return True
    if directory == "workflows" and path.endswith((".yml", ".yaml")):  # Such as scan-secrets.yml.
        return False
    if directory in _SECRET_DIRECTORIES and any(map(_is_plain_data, names)):
        return True
    return _SECRET_BY_DIRECTORY.get(directory) in names or any(map(_is_secret_name, names))


def is_restricted(path: Path, is_hidden: Callable[[Path], bool]) -> bool:
    """Return whether `path` must be omitted from results: its name is secret, or `is_hidden`, from the gate, holds."""
    return is_secret(path) or is_hidden(path)


def _list_original_names(name: str) -> list[str]:
    """Return `name`, followed by the names of the files that it may be a backup of."""
    original = re.sub(_BACKUP_MARKER, "", name)
    if original == name:
        return [name]
    # Vim puts a dot before the name of a swap file.
    return [name, original, original.removeprefix(".")] if ".sw" in name else [name, original]


def _is_plain_data(name: str) -> bool:
    """Return whether `name` is neither source code, a template nor a standard project file."""
    is_data = "." not in name or name.endswith(_DATA_SUFFIXES)
    return is_data and not re.match(_PROJECT_FILE, name) and not _is_template(name)


def _is_template(name: str) -> bool:
    return not _TEMPLATE_WORDS.isdisjoint(re.split(r"[._-]", name))


def _is_secret_name(name: str) -> bool:
    if name in _SECRET_NAMES:
        return True
    if name.endswith(_DATA_SUFFIXES) and re.search(_CREDENTIAL_DATA, name):
        return not _is_template(name)
    if not (name.endswith(_SECRET_SUFFIXES) or name.startswith(_SECRET_PREFIXES) or name.startswith(_SSH_KEYS)):
        return False
    words = name.replace("-", ".").replace("_", ".").split(".")
    if "env" in words or words[-1] == "tfvars":
        return _TEMPLATE_WORDS.isdisjoint(words)
    if words[-1] in _TEMPLATE_WORDS or not _PUBLIC_WORDS.isdisjoint(words[-2:]):
        return False
    is_certificate = words[-1] == "pem" and words[-2] in _CERTIFICATE_WORDS and "key" not in words
    return not is_certificate and name != "public_key.pem"


def is_auto_executed(path: PurePath) -> bool:
    """Return whether git, a shell, an editor or this program may later execute the content of `path`."""
    parts = [part.casefold().rstrip(". ") for part in path.parts]  # Windows drops trailing dots and spaces.
    return not _AUTO_EXECUTED_NAMES.isdisjoint(parts) or "/.github/workflows/" in f"/{'/'.join(parts)}/"
