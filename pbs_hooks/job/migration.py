"""Everything that is needed to read what earlier releases have stored. All formats are still version 1.

88ebf2b said most filters with marks: the booleans `nf_ready` and `nf_m01` to `nf_m31`. They are read as terms that a
job should not have, so the period gives it a tag in their place. A reservation cannot be altered and keeps them, so
they stay on the vnodes until nothing names them.
"""

from typing import Iterable, List
from urllib.parse import quote

from placement.request.terms import is_mark, terms_in

from .job import Job


def with_labels_encoded(plan: str, labels: Iterable[str]) -> str:
    """Return the text of an `nf_plan` with the `labels` of its `pbs.same` encoded.

    6f3b183 did not encode them, and a user may have put / or = in one.
    """
    for label in sorted(labels, key=len, reverse=True):
        plan = plan.replace(f"/same.{label}=", f"/same.{quote(label, '')}=")
    return plan


def unused_marks(resources: Iterable[str], jobs: Iterable[Job]) -> List[str]:
    """Return the marks among the server's `resources` that none of the jobs names, and which can so be deleted."""
    marks = set(filter(is_mark, resources))
    for job in jobs if marks else ():
        marks -= terms_in(job.resources.get("select", ""))
    return sorted(marks)
