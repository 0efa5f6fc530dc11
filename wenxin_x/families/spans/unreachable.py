"""Gold entities and relations that no model could give for these rows. They still count against recall."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Set

from wenxin_x.data.annotations import Entity, annotation_of
from wenxin_x.data.examples import Example
from wenxin_x.data.rows import Encoded, Rows
from wenxin_x.families.spans.encoding import identity

UNREACHABLE = {
    "entities_inside_tokens": "entities that start or end where no token does",
    "lost_entities": "entities that fit whole in no window",
    "lost_relations": "relations whose two entities are in no window together",
    "relations_inside_tokens": "relations with an entity that starts or ends where no token does",
}


def unreachable(encoded: Encoded) -> Iterator[tuple[str, list[Example], int]]:
    """Yield a kind of `UNREACHABLE`, an example, and how many it has of them."""
    for example, windows in encoded.rows_by_example():
        annotation = annotation_of(example.target)
        holders = _holders(annotation.entities, encoded.rows, windows)
        present = {identity(each) for each in annotation.entities if not each.is_absent}
        pairs = [(identity(each.subject), identity(each.object)) for each in annotation.relations]
        on_edges = [(one, other) for one, other in pairs if one in holders and other in holders]
        counts = {
            "entities_inside_tokens": len(present) - len(holders),
            "lost_entities": sum(not rows for rows in holders.values()),
            "lost_relations": sum(holders[one].isdisjoint(holders[other]) for one, other in on_edges),
            "relations_inside_tokens": sum(map(present.issuperset, pairs)) - len(on_edges),
        }
        yield from ((kind, [example], count) for kind, count in counts.items() if count)


def _holders(entities: tuple[Entity, ...], rows: Rows, windows: range) -> dict[Hashable, set[int]]:
    """For each entity whose edges are those of tokens, return the windows that hold it whole."""
    starts, ends = (_windows_by_edge(rows, name, windows) for name in ("token_start", "token_end"))
    holders: dict[Hashable, set[int]] = {}
    for entity in entities:
        if not entity.is_absent and entity.start in starts and entity.end in ends:
            holders.setdefault(identity(entity), set()).update(starts[entity.start] & ends[entity.end])
    return holders


def _windows_by_edge(rows: Rows, column: str, windows: range) -> Mapping[int, Set[int]]:
    if len(windows) == 1:
        return dict.fromkeys(rows[column].row(windows[0]).tolist(), frozenset(windows))
    found: defaultdict[int, set[int]] = defaultdict(set)
    for row in windows:
        for edge in rows[column].row(row).tolist():
            found[edge].add(row)
    return found
