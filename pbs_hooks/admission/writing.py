"""The last step: from chunks to the resources that give a job those chunks."""

from typing import Optional, Sequence, Union

from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.request.select import Chunk, format_select

from .reading import Changes


def select_changes(select: Optional[str], before: Sequence[Chunk], after: Sequence[Chunk], cluster: Cluster) -> Changes:
    if select:
        return {"select": format_select(after)}
    # PBS builds the missing select from the job-wide resources, after the queue's defaults, and takes these along.
    added = [field for field in after[0].fields if field not in before[0].fields]
    return {field.key: _typed(field.key, field.value, cluster) for field in added}


def _typed(name: str, text: str, cluster: Cluster) -> Union[str, int]:
    """PBS takes no text for a boolean or a number."""
    resource_type = cluster.type_of(name)
    if resource_type is ResourceType.BOOLEAN:
        return text == "True"
    if resource_type is ResourceType.LONG:
        return int(text)
    return text
