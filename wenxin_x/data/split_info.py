"""What an entry records about each split."""

from dataclasses import dataclass, field

# Raise it with any change to the stored tables, or to the values that readers and encoders give.
LAYOUT_VERSION = 1
# The name of the entries that Wenxin readers store. They hold fields, not splits.
WENXIN_ENTRY = "wenxin-reader"
# Those of a search: texts' vectors, a file's documents, and an approximate index.
SEARCH_ENTRIES = VECTORS_ENTRY, CORPUS_ENTRY, INDEX_ENTRY = "search-vectors", "search-corpus", "search-index"
# Those of a distillation: a teacher's outputs, and a student's rows with their soft targets.
TEACHER_ENTRY, STUDENT_ENTRY = "teacher-outputs", "student-rows"
# Entries that hold no data set, and the command that each serves.
SERVED_COMMANDS = dict.fromkeys(SEARCH_ENTRIES, "search") | {
    TEACHER_ENTRY: "distill",
    STUDENT_ENTRY: "distill",
}


@dataclass(slots=True, kw_only=True)
class SplitInfo:
    source: str  # the split it was read from: "train" for a dev split that was held out
    examples: int = 0
    rows: int = 0
    dropped: int = 0
    malformed: int = 0  # dropped rows other than a built-in set's known ones
    truncated: int = 0
    first_truncated: int | None = None  # an example's number
    labelled: bool = False
    has_segments: bool = True  # some token_type_id is not 0
    longest: dict[str, int] = field(default_factory=dict)  # the longest row of each id column
    files: list[str] = field(default_factory=list)  # without their folders, which may move
    notes: dict[str, int] = field(default_factory=dict)  # the reader's counts, such as repairs
