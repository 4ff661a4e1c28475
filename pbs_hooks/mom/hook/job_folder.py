"""Our files for a job. They lie in its TMPDIR, which PBS adopts, and removes with the job.

Any user may have put anything in that place. So root follows no link there, and opens no file that is there already.
"""

import os
import pwd
from typing import Mapping, Optional

from ..host.files import names_in, text_of

# The dot keeps it from a script's `rm -r $TMPDIR/*`.
FOLDER = ".nodefilter"


class ForeignFolder(Exception):
    """Its owner could swap the files, and the job would run them. PBS starts no task in such a TMPDIR either."""

    refuses_job = True


def tmpdir_of(job: str, mom_priv: str, default: str) -> str:
    """Work out the job's TMPDIR, as a hook is not told the MoM's $tmpdir. `default` is PBS_TMPDIR."""
    parent = default
    for name in ["config", *(f"config.d/{each}" for each in names_in(f"{mom_priv}/config.d"))]:
        text = text_of(f"{mom_priv}/{name}")
        lines = text.splitlines() if "$tmpdir" in text.lower() else []
        for key, *values in filter(None, map(str.split, lines)):
            if key.lower() == "$tmpdir" and values:
                parent = values[0].strip("\"'")
    return os.path.join(parent, f"pbs.{job}")


def uid_of(user: str) -> int:
    """Give the number of the account under which the job runs. A MoM that is not root runs all jobs under its own."""
    return pwd.getpwnam(user).pw_uid if os.geteuid() == 0 else os.geteuid()


def write_files(tmpdir: str, user: str, files: Mapping[str, bytes], links: Optional[Mapping[str, str]] = None) -> None:
    """Write files and links into our folder. They become the user's, who may then remove TMPDIR as in any job."""
    owner = uid_of(user)
    outer = _open_folder(tmpdir, None, owner)
    try:
        folder = _open_folder(FOLDER, outer, owner)
    finally:
        os.close(outer)
    try:
        # Each is made under another name, since hosts may share a $tmpdir and write the same file at once.
        draft = os.urandom(8).hex()
        for name, content in files.items():
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o700 if content.startswith(b"#!") else 0o600)
                os.fchown(file.fileno(), owner, -1)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        for name, target in (links or {}).items():
            os.symlink(target, draft, dir_fd=folder)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        os.close(folder)


def _open_folder(path: str, parent: Optional[int], owner: int) -> int:
    try:  # noqa: SIM105 (contextlib takes long to import)
        os.mkdir(path, 0o700, dir_fd=parent)
    except FileExistsError:
        pass
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    except NotADirectoryError:
        raise ForeignFolder(f"{path} is there already, and is no folder") from None
    maker = os.fstat(folder).st_uid
    # In a TMPDIR of their own, users could give our name to any folder of root's that they have in their tree.
    is_roots_to_give = maker == 0 and (parent is None or not os.listdir(folder))
    if maker != owner and not is_roots_to_give:
        os.close(folder)
        raise ForeignFolder(f"{path} is there already, and belongs to another user")
    os.fchown(folder, owner, os.getegid())
    return folder


def can_execute(tmpdir: str) -> bool:
    """Say whether programs can be run from the file system on which a job's TMPDIR lies."""
    return not os.statvfs(os.path.dirname(tmpdir)).f_flag & os.ST_NOEXEC


def is_plain(path: str) -> bool:
    """Whether a path has only letters, digits, dots, underscores and slashes, which no shell or launcher minds."""
    return all(character.isalnum() or character in "._/" for character in path)


def link_to(folder: str, job: str) -> str:
    """Make a link to the job's folder, whose path is plain and the same on every host. Remove those of past jobs.

    Hosts may differ in $tmpdir and in PBS_MOM_HOME, but each has a /run. systemd may give the MoM another.
    """
    links = os.path.join(os.environ.get("RUNTIME_DIRECTORY", "/run"), "nodefilter")
    os.makedirs(links, exist_ok=True)
    os.chmod(links, 0o711)
    own = "".join(character if is_plain(character) else "_" for character in job)
    for name in os.listdir(links):
        if name == own or not os.path.lexists(os.path.dirname(os.readlink(f"{links}/{name}"))):
            os.unlink(f"{links}/{name}")
    os.symlink(folder, f"{links}/{own}")
    return f"{links}/{own}"
