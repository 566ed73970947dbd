"""Keeps the credentials of a user's own client object out of error messages."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from types import ModuleType

_CREDENTIAL_NAME = re.compile("token|key|secret|password|credential|auth", re.IGNORECASE)
#: A shorter string is a setting, and would match unrelated text.
_MIN_CREDENTIAL_LENGTH = 8
_MAX_VISITED_OBJECTS = 10_000


def find_credentials(client: object) -> set[str]:
    """Find the strings that `client` holds, at any depth, under names such as `api_key`."""
    credentials = set()
    for name, text in _iter_strings(client):
        if _CREDENTIAL_NAME.search(name):
            # A header's value starts with its scheme, as in "Bearer TOKEN".
            value = text.strip().rpartition(" ")[-1]
            if len(value) >= _MIN_CREDENTIAL_LENGTH:
                credentials.add(value)
    return credentials


def contains_credentials(error: BaseException, credentials: set[str]) -> bool:
    """Search an error's message, its attributes and its causes."""
    texts = [str(error), *(text for _, text in _iter_strings(error))]
    return any(credential in text for credential in credentials for text in texts)


def remove_credentials(text: str, credentials: set[str]) -> str:
    for credential in sorted(credentials, key=len, reverse=True):
        text = text.replace(credential, "<credential>")
    return text


def _iter_strings(root: object) -> Iterator[tuple[str, str]]:
    """Yield each string that `root` holds, nearest first, with its attribute name or key."""
    queue = deque([("", root)])
    visited: dict[int, object] = {}  # holding an object keeps its id unique
    while queue and len(visited) < _MAX_VISITED_OBJECTS:
        name, value = queue.popleft()
        if isinstance(value, str):
            yield name, value
        elif id(value) not in visited:
            visited[id(value)] = value
            queue.extend(_list_children(name, value))


def _list_children(name: str, value: object) -> list[tuple[str, object]]:
    if isinstance(value, Mapping):
        return [(str(key), child) for key, child in value.items()]
    if isinstance(value, list | tuple | set):
        return [(name, child) for child in value]
    if isinstance(value, type | ModuleType):
        return []
    children = list(getattr(value, "__dict__", {}).items())
    if isinstance(value, BaseException):
        children += [("", value.args), ("", value.__cause__), ("", value.__context__)]
    return children
