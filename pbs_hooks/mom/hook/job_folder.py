"""Our files for a job. They lie in its TMPDIR, which PBS adopts, and removes with the job.

Any user may have put anything in that place. So root follows no link there, and opens no file that is there already.
"""

import contextlib
import glob
import os
import pwd
import re
from typing import Mapping, Optional

# The dot keeps it from a script's `rm -r $TMPDIR/*`.
FOLDER = ".nodefilter"
_TMPDIR_LINE = re.compile(r"(?mi)^\s*\$tmpdir\s+[\"']?([^\s\"']+)")
_AWKWARD = re.compile(r"[^\w./]")


class ForeignFolder(Exception):
    """Its owner could swap the files, and the job would run them. PBS starts no task in such a TMPDIR either."""

    refuses_job = True


def tmpdir_of(job: str, mom_priv: str, default: str) -> str:
    """A hook is not told the MoM's $tmpdir. `default` is PBS_TMPDIR."""
    parents = [default]
    for path in [*glob.glob(f"{mom_priv}/config"), *sorted(glob.glob(f"{mom_priv}/config.d/*"))]:
        with open(path, errors="replace") as config:
            parents += _TMPDIR_LINE.findall(config.read())
    return os.path.join(parents[-1], f"pbs.{job}")


def write_files(tmpdir: str, user: str, files: Mapping[str, str]) -> None:
    """They become the user's, who may then remove TMPDIR as in any job."""
    owner = pwd.getpwnam(user).pw_uid if os.geteuid() == 0 else os.geteuid()
    with contextlib.ExitStack() as stack:
        outer = _open_folder(tmpdir, None, owner, stack)
        inner = _open_folder(FOLDER, outer, owner, stack)
        for name, text in files.items():
            # Hosts may share a $tmpdir, and write the same file at once.
            draft = os.urandom(8).hex()
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=inner), "wb") as file:
                file.write(text.encode())
                os.fchmod(file.fileno(), 0o700 if text.startswith("#!") else 0o600)
                os.fchown(file.fileno(), owner, -1)
            os.rename(draft, name, src_dir_fd=inner, dst_dir_fd=inner)


def _open_folder(path: str, parent: Optional[int], owner: int, stack: contextlib.ExitStack) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700, dir_fd=parent)
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    except NotADirectoryError:
        raise ForeignFolder(f"{path} is there already, and is no folder") from None
    stack.callback(os.close, folder)
    maker = os.fstat(folder).st_uid
    # In a TMPDIR of their own, users could give our name to any folder of root's that they have in their tree.
    is_roots_to_give = maker == 0 and (parent is None or not os.listdir(folder))
    if maker != owner and not is_roots_to_give:
        raise ForeignFolder(f"{path} is there already, and belongs to another user")
    os.fchown(folder, owner, os.getegid())
    return folder


def can_execute(tmpdir: str) -> bool:
    return not os.statvfs(os.path.dirname(tmpdir)).f_flag & os.ST_NOEXEC


def plain_path(folder: str, job: str, mom_priv: str) -> str:
    """`folder`, or a link to it if the job's id makes its path awkward.

    A shell would take a subjob's [1] for a pattern, and Open MPI 5 takes no rankfile with a hyphen in its path.
    """
    if not _AWKWARD.search(folder):
        return folder
    links = os.path.join(mom_priv, "nodefilter_links")
    os.makedirs(links, exist_ok=True)
    os.chmod(links, 0o711)  # noqa: S103
    own = os.path.join(links, _AWKWARD.sub("_", job))
    for link in glob.glob(f"{links}/*"):
        if link == own or not os.path.lexists(os.path.dirname(os.readlink(link))):
            os.unlink(link)
    os.symlink(folder, own)
    return own
