"""Validate input and output files, and write files atomically."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from qc_keras.exceptions import FileTooLargeError

MAX_BYTES = 2 * 2**30
#: The size in memory of one cell of a table. A sparse or compressed file can be far smaller.
BYTES_PER_CELL = 8


def check_archive_size(path: str) -> None:
    """Raise `FileTooLargeError` if a ZIP archive's uncompressed size exceeds `MAX_BYTES`."""
    with zipfile.ZipFile(path) as archive:
        check_file_size(path, sum(member.file_size for member in archive.infolist()))


def check_file_size(path: str, size: int) -> None:
    """Raise `FileTooLargeError` if `size`, in bytes, exceeds `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise FileTooLargeError(
            f"{path} holds {size / 2**30:.1f} GiB or more, and the limit is {MAX_BYTES // 2**30}"
            " GiB, since it is read into memory whole. Split it, or take a sample of its rows."
        )


def check_output(path: str | os.PathLike, *inputs: str | None) -> None:
    """Raise before any work is done if `path` is not writable or is one of `inputs`."""
    output = Path(path)
    if output.is_dir():
        raise IsADirectoryError(f"{path} is a directory. Give the name of a file to write.")
    if output.exists():
        if any(name and Path(name).exists() and output.samefile(name) for name in inputs):
            raise ValueError(f"{path} is also an input of this command. Choose another output.")
        if not output.is_file() or not os.access(output, os.W_OK):
            raise PermissionError(f"Cannot write {path}: it is read-only, or not a regular file.")
    try:
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror} ({output.parent}).") from error


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move that file to `path` if the block succeeds.

    A replaced file keeps its permissions, and its owner and group where the process may set them.
    A new file follows the umask. Until it is moved, only its owner can reach the temporary file.
    """
    output = Path(path).resolve()
    if not output.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {output.name}: there is no directory {output.parent}."
        )
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".qc-keras-") as directory:
        temporary_path = Path(directory, Path(path).name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if output.is_file():
            _copy_permissions(output, temporary_path)
        temporary_path.replace(output)


def _copy_permissions(source: Path, destination: Path) -> None:
    source_status = source.stat()
    if sys.platform != "win32":
        # Separate calls, since a user who may not change the owner may still change the group.
        with contextlib.suppress(OSError):
            os.chown(destination, -1, source_status.st_gid)
        with contextlib.suppress(OSError):
            os.chown(destination, source_status.st_uid, -1)
    written_status = destination.stat()
    # A file system without POSIX modes, such as FAT, rejects these calls.
    with contextlib.suppress(PermissionError):
        shutil.copystat(source, destination)  # unlike `copymode`, this includes access lists
        os.utime(destination, ns=(written_status.st_atime_ns, written_status.st_mtime_ns))
    if written_status.st_gid != source_status.st_gid:
        # The new group gets no more access than its members had as other users.
        mode = stat.S_IMODE(source_status.st_mode)
        other_bits_as_group = (mode & stat.S_IRWXO) << 3
        destination.chmod(mode & (~stat.S_IRWXG | other_bits_as_group))


def validate_model_path(path: str | os.PathLike) -> Path:
    """Return `path` with `~` expanded, or raise `ValueError` if it is not a `.keras` name."""
    if Path(path).suffix != ".keras":
        raise ValueError(f"The name of a model file ends in .keras. Received: {os.fspath(path)!r}")
    return Path(path).expanduser()
