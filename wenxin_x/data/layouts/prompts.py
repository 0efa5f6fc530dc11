"""Rows that were written to tune chat models: conversations, and instructions with their input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

from wenxin_x.data.corrections import mark_corrected
from wenxin_x.data.examples import Rejected, Turn
from wenxin_x.data.formats.options import Notes, ReadOptions, Rows, shown
from wenxin_x.data.formats.records import Records
from wenxin_x.data.formats.values import Conversation, RowFault, as_text, is_message_list, is_turn
from wenxin_x.data.layouts.base import Record, Table, TableLayout, first_of, nested, objects_in

_TURNS = ("messages", "conversations", "conversation", "dialog", "dialogue", "prompt")
_ROLES = {  # anyone else is a user
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai", "助手"), "assistant"),
    **dict.fromkeys(("system", "developer", "系统"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_response"), "tool"),
}
_OUTPUTS = ("output", "response", "completion", "answer", "输出")
_INSTRUCTIONS, _INPUTS = ("instruction", "指令"), ("input", "context", "输入")
_SOURCE, _TARGET = "the source", "the target"  # fields that no row has


def _lines(*parts: Any) -> str:
    return "\n".join(text for text in map(as_text, parts) if text.strip())


def conversation(turns: Iterable[Turn], system: Any = None) -> Conversation:
    """`system` is a row's cell of that name."""
    return Conversation(tuple(t for t in (Turn("system", as_text(system)), *turns) if t.text.strip()))


def _asked_for_text(options: ReadOptions) -> tuple[str | int, ...]:
    """The column that the user chose, now or when the model was trained."""
    return options.names_for("text")[: "text" in options.columns or "text" in options.preferred]


def _turns_column(table: Table, options: ReadOptions) -> Any:
    for name in _asked_for_text(options) or _TURNS:
        if any(map(is_turn, objects_in(table.values(column := table.find(name))))):
            return column
    return None


def _is_chat(table: Table, options: ReadOptions) -> bool:
    column = _turns_column(table, options) if "texts" in options.rules.reads else None
    text, label = (table.find(*options.names_for(role)) for role in ("text", "label"))
    # Beside a plain source and target, the turns are only another copy of them.
    return column is not None and (text in (None, column) or label is None)


def read_turn(turn: Any) -> Turn:
    if not isinstance(turn, Mapping) or (role := first_of(turn, "role", "from")) is None:
        raise RowFault(f"cannot read the turn {shown(turn)}", 'give it a "role" and a "content".')
    content = first_of(turn, "content", "value")
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and "text" in part for part in content):
            raise RowFault(f"the turn {shown(content)} holds more than text", "remove the row.")
        content = _lines(*(part["text"] for part in content))
    return Turn(_ROLES.get(str(role).lower(), "user"), as_text(content))


def _is_call(turn: Record) -> bool:
    """ShareGPT's layout gives a call a turn of its own, which is neither a question nor a reply."""
    return first_of(turn, "role", "from") in ("function_call", "tool_call")


def _spoken(given: Iterable[Any]) -> list[Turn]:
    return [turn for each in given if (turn := read_turn(each)).text and not _is_call(each)]


_UNREAD: dict[str, Callable[[Record], Any]] = {
    "conversations whose tool calls were left out": lambda turn: (
        first_of(turn, "tool_calls", "function_call") or _is_call(turn)
    ),
    "conversations whose separate reasoning was left out": lambda turn: first_of(
        turn, "reasoning_content", "reasoning", "thinking"
    ),
    "conversations with a reply of weight 0, which is read like any other": lambda turn: (
        turn.get("weight") == 0
    ),
}


def asked_in(item: Any) -> Conversation | None:
    """Read a list of messages, or a mapping that has one. As in a file, a closing reply is asked for anew."""
    named = item if isinstance(item, Mapping) else {"messages": item}
    given = named.get("messages")
    if not isinstance(given, list | tuple) or not any(isinstance(turn, Mapping) for turn in given):
        return None
    turns = _spoken(given)
    return conversation(turns[:-1] if turns and turns[-1].role == "assistant" else turns, named.get("system"))


def _chat_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    mark_corrected()
    column = _turns_column(table, options)
    label = table.find(*options.names_for("label")) if "label" in options.columns else None

    def rewrite(record: Record) -> Record:
        given, more = nested(record.get(column)), nested(record.get("completion"))
        if not isinstance(given, list):
            raise RowFault(f"{shown(column)} is not a list of turns", "lay it out as the first rows are.")
        given = given + (more if isinstance(more, list) else [])
        turns = _spoken(given)
        notes.update(note for note, applies in _UNREAD.items() if any(map(applies, given)))
        replies = [number for number, turn in enumerate(turns) if turn.role == "assistant"]
        end, target = len(turns), record.get(label)
        # Outside train and dev, a conversation that ends with a question asks for the next reply.
        if label is None and replies and (options.needs_labels or replies[-1] == end - 1):
            if replies[-1] < end - 1:
                notes["conversations cut after their last reply"] += 1
            end, target = replies[-1], turns[replies[-1]].text
        if target is None and options.needs_labels:
            raise RowFault("the conversation has no reply", "end it with the assistant's turn, or remove it.")
        return {**record, _SOURCE: conversation(turns[:end], record.get("system")), _TARGET: target}

    return table.rows(rewrite, options, text=_SOURCE, label=_TARGET)


def _instruction_column(table: Table) -> Any:
    """Rows with earlier exchanges, as ChatGLM and SWIFT lay them out, have another name for it."""
    has_history = any(isinstance(nested(cell), list | tuple) for cell in table.values(table.find("history")))
    return table.find(*_INSTRUCTIONS, *("prompt", "query") * has_history)


def _earlier_turns(history: Any) -> Iterator[Turn]:
    """It holds messages, or questions and replies in turn, which may be in pairs."""
    for number, item in enumerate(history if isinstance(history, list | tuple) else ()):
        if isinstance(item, list | tuple):
            yield from _earlier_turns(item)
        elif isinstance(item, Mapping):
            yield read_turn(item)
        else:
            yield Turn(("user", "assistant")[number % 2], as_text(item))


def _is_instructions(table: Table, options: ReadOptions) -> bool:
    chosen = "text" in options.columns or table.find(*_asked_for_text(options)) is not None
    return "texts" in options.rules.reads and not chosen and _instruction_column(table) is not None


def _instruction_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    instruction, given = _instruction_column(table), table.find(*options.names_for("text"), *_INPUTS)
    if given == instruction:
        given = table.find(*_INPUTS)
    label = None if "label" in options.columns else table.find(*options.names_for("label"), *_OUTPUTS)
    firsts = ((record.get(instruction), record.get(given)) for _, record in table.head)
    if given == "text" and all(str(asked) in str(text) for asked, text in firsts):
        given = table.find(
            *_INPUTS
        )  # Alpaca's "text" is the whole row filled into a template, output and all

    def rewrite(record: Record) -> Record:
        earlier = _earlier_turns(nested(record.get("history")))
        asked = Turn("user", _lines(record.get(instruction), record.get(given)))
        source = conversation([*earlier, asked], record.get("system"))
        if str(source) != record.get(given):
            mark_corrected()
        return {**record, _SOURCE: source}

    return table.rows(rewrite, replace(options, preferred={}), text=_SOURCE, label=label)


def _is_one_chat(table: Table, options: ReadOptions) -> bool:
    """A list of messages, where a list of inputs would be. Each message would else get its own answer."""
    is_asked = options.purpose == "predict" and "texts" in options.rules.reads and not options.columns
    return is_asked and set(table.names) == {"role", "content"}


def _one_chat_rows(table: Table, options: ReadOptions, notes: Notes) -> Rows:
    if all(record.get("role") == "user" for _, record in table.head):  # questions that are unrelated
        return table.rows(lambda record: {_SOURCE: read_turn(record).text}, options, text=_SOURCE)
    records = list(table.records)
    faults = [record for record in records if isinstance(record, Rejected)]
    whole = {"messages": [record[1] for record in records if not isinstance(record, Rejected)]}
    return _chat_rows(Table.of([*faults, (table.head[0][0], whole)], table.file), options, notes)


def named_chats(records: Records) -> Records:
    """Give each record that is a bare list of messages the field that chat rows have."""
    for record in records:
        value = None if isinstance(record, Rejected) else record[1]
        is_chat = is_message_list(value)
        yield (cast(int, record[0]), {"messages": list(cast(Any, value))}) if is_chat else record


ONE_CHAT = TableLayout(
    name="one conversation", recognises=_is_one_chat, read=_one_chat_rows, row_for_row=False
)
CHAT = TableLayout(
    name="chat rows",
    recognises=_is_chat,
    read=_chat_rows,
    header_names=_TURNS[:2],
)
INSTRUCTIONS = TableLayout(
    name="instruction rows",
    recognises=_is_instructions,
    read=_instruction_rows,
    header_names=(*_INSTRUCTIONS, *_OUTPUTS),
)
