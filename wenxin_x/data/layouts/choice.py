"""Every layout, in the order in which they are tried. A table that none recognises is read as it stands."""

from pathlib import Path

from wenxin_x.data.formats.options import ReadOptions
from wenxin_x.data.layouts.base import FileLayout, Table, TableLayout
from wenxin_x.data.layouts.conll import CONLL, CONLLU
from wenxin_x.data.layouts.doccano import DOCCANO
from wenxin_x.data.layouts.fasttext import FASTTEXT
from wenxin_x.data.layouts.label_studio import LABEL_STUDIO, LABEL_STUDIO_FLAT
from wenxin_x.data.layouts.negatives import NUMBERED_NEGATIVES
from wenxin_x.data.layouts.prompts import CHAT, INSTRUCTIONS, ONE_CHAT
from wenxin_x.data.layouts.relations import DOCCANO_RELATIONS, ENTITY_ROWS, RELATION_LISTS, TRIPLE_ROWS
from wenxin_x.data.layouts.spans import CBLUE, CLUENER, WORD_SPANS
from wenxin_x.data.layouts.squad import SQUAD, SQUAD_PARAGRAPHS
from wenxin_x.data.layouts.words import WORD_ROWS, WORD_SLASH_TAG

FILE_LAYOUTS = (SQUAD, FASTTEXT, WORD_SLASH_TAG, CONLL, CONLLU)
TABLE_LAYOUTS = (
    *(LABEL_STUDIO, LABEL_STUDIO_FLAT, SQUAD_PARAGRAPHS, NUMBERED_NEGATIVES, CHAT, ONE_CHAT, INSTRUCTIONS),
    *(TRIPLE_ROWS, ENTITY_ROWS, DOCCANO_RELATIONS, RELATION_LISTS),
    *(CBLUE, CLUENER, WORD_SPANS, DOCCANO, WORD_ROWS),
)
HEADER_NAMES = tuple(name for layout in TABLE_LAYOUTS for name in layout.header_names)


def file_layout(path: Path, kind: str, options: ReadOptions) -> FileLayout | None:
    return next((layout for layout in FILE_LAYOUTS if layout.recognises(path, kind, options)), None)


def table_layout(table: Table, options: ReadOptions) -> TableLayout | None:
    if not table.head or not options.rules.reads:
        return None
    return next((layout for layout in TABLE_LAYOUTS if layout.recognises(table, options)), None)
