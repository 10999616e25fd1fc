"""Where the paths of a right and a wrong answer to one question part."""

from pydantic import BaseModel

from memtrace_plugin.attribution.diagnosis import Diagnosis, FactPath, Hop
from memtrace_plugin.graph.kinds import WRITE_KINDS


class Parting(BaseModel, frozen=True):
    fact: str
    error_type: str
    right: tuple[Hop, ...]
    """Empty if the fact cannot be followed to the right answer, which may then have been a guess."""
    wrong: tuple[Hop, ...]
    """Its last hop lost the fact."""
    instead: Hop | None
    """The hop on the right path that did what the wrong one's last hop failed to do."""


def partings(right: Diagnosis, wrong: Diagnosis) -> list[Parting]:
    """One for each fact that the wrong answer lost."""
    kept = {path.fact: path.hops for path in right.paths}
    return [
        Parting(
            fact=path.fact,
            error_type=path.fate,
            right=kept.get(path.fact, ()),
            wrong=path.hops,
            instead=_instead(kept.get(path.fact, ()), path),
        )
        for path in wrong.paths
        if path.hops and not path.hops[-1].carried
    ]


def _instead(right: tuple[Hop, ...], wrong: FactPath) -> Hop | None:
    """Two systems name and split their steps differently, so hops are matched by the stage that they belong to."""
    writes = [hop for hop in right if hop.kind in WRITE_KINDS]
    if wrong.fate == "extraction":
        return writes[0] if writes else None
    if wrong.fate in ("update", "deletion"):
        return writes[-1] if writes else None
    reads = [hop for hop in right if hop.kind not in WRITE_KINDS]
    return next((hop for hop in reads if hop.kind == wrong.hops[-1].kind), reads[0] if reads else None)
