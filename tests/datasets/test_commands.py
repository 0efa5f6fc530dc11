from tests.datasets.support import squad, tsv
from tests.support import cli, cli_json


def test_tasks_lists_built_in_sets_and_families():
    listed = cli_json("tasks")
    assert {task["name"]: task["metrics"][0] for task in listed["tasks"]}["cola"] == "mcc"
    assert "classification" in listed["families"]
    assert all(name in cli("tasks").stdout for name in ("chnsenticorp", *listed["families"]))


def test_prepare_builds_once_and_says_what_it_did(write, bert):
    path = write("all.tsv", tsv(*(("abc" * (1 + n % 2), f"[b]{n % 2}") for n in range(20))))
    arguments = ("prepare", "--task", "classification", "--data", path, "--model", bert, "--max-length", 6)
    first, second = cli_json(*arguments), cli_json(*arguments)

    assert (first["hit"], second["hit"], first["key"]) == (False, True, second["key"])
    assert first["splits"]["dev"] == {"examples": 2, "rows": 2, "dropped": 0}
    result = cli(*arguments)
    assert "2 labels: [b]0, [b]1" in result.stdout
    assert "held out" in result.stderr
    assert "train: 9 of 18 (50.0%) were truncated" in result.stderr


def test_bad_input_is_status_2_with_place_and_fix(write, bert):
    path = write("t.tsv", tsv(("a", 0), ("", 1)))
    result = cli("prepare", "--task", "classification", "--data", path, "--model", bert)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{path}:3:" in result.stderr
    assert "Fix:" in result.stderr


def test_check_finds_what_was_planted(write, bert):
    write("data/dev.tsv", tsv(("b", 0), ("d", 1)))
    train = write(
        "data/train.tsv", tsv(("a", 0), ("a", 0), ("b", 0), ("b", 1), ("b", 0), ("c" * 10 + " 啊", 1))
    )
    arguments = ("check", "--task", "classification", "--data", train.parent, "--model", bert)
    report = cli_json(*arguments, "--max-length", 12)
    figures = report["splits"]["train"]

    assert figures["labels"] == {"0": 4, "1": 2}
    assert (figures["duplicates"], figures["conflicting_labels"], figures["truncated_share"]) == (3, 1, 1 / 6)
    assert figures["lengths"]["histogram"] == [
        {"from": 1, "to": 8, "count": 5},
        {"from": 9, "to": 16, "count": 1},
    ]
    assert report["splits"]["dev"]["overlap_with_train"] == 1
    assert cli_json(*arguments)["splits"]["train"]["unknown_token_rate"] == 1 / 16
    assert f"train: inputs with more than one target: 1\n  {train}:5" in cli(*arguments).stdout


def test_check_counts_entities_that_no_window_holds(write, bert):
    tags = ["B-LOC", "O", "O", "B-LOC", "I-LOC", "O", "O", "O"]
    path = write("train.conll", "".join(f"京\t{tag}\n" for tag in tags))
    arguments = ("check", "--task", "tagging", "--data", path, "--model", bert, "--max-length", 6)
    apart, overlapping = (cli_json(*arguments, "--doc-stride", step)["splits"]["train"] for step in (4, 2))
    assert (apart["entities"], apart["lost_entities"], overlapping["lost_entities"]) == (2, 1, 0)
    assert apart["lengths"]["max"] == overlapping["lengths"]["max"] == 10


def test_check_counts_unreachable_answers(write, bert):
    questions = [
        ("北京", "哪", "京", 1),
        ("京" * 30, "哪", "京" * 20, 5),
        ("海上海", "哪", "海", -1),
        ("上海", "在哪", "北京", -1),
        ("123 a", "哪", "12", 0),
    ]
    folder = write("data/dev.json", squad(*questions)).parent
    report = cli_json("check", "--task", "reading", "--data", folder, "--model", bert, "--max-length", 14)
    kinds = {finding["kind"]: finding["count"] for finding in report["findings"]}
    assert kinds == {"unreachable_answers": 2, "answers_without_offset": 2, "answers_inside_tokens": 1}


def test_the_share_held_out_as_dev_can_be_chosen(tmp_path):
    path = tmp_path / "rows.tsv"
    path.write_text("text\tlabel\n" + "".join(f"word{row}\t{row % 2}\n" for row in range(40)))
    command = ["prepare", "--task", "classification", "--data", path, "--tokenizer", "raw", "--dev-fraction"]
    assert cli_json(*command, 0.25)["splits"]["dev"]["examples"] == 10
    assert list(cli_json(*command, 0)["splits"]) == ["train"]
