"""MindRecord in and out, against MindSpore itself, which always runs in another process."""

import json
import shutil
import sys

import pytest

from tests.support import cli, cli_json
from wenxin_x import DataError, Dataset
from wenxin_x.data.mindrecord.reading import read_mindrecord
from wenxin_x.dataset.base import CLSBaseDataset, MultiLabelBaseDataset, RegressionBaseDataset

TEXTS = ["很 好", "太 差 了", "好"]


def own_rows(base, labels):
    rows = [{"text": text, "label": label} for text, label in zip(TEXTS, labels, strict=True)]
    return base({"train": rows, "dev": rows[:1], "test": [{"text": "差"}]}, tokenizer="raw")()


@pytest.mark.mindspore
@pytest.mark.parametrize(
    ("base", "labels", "expected"),
    [
        (MultiLabelBaseDataset, [["b"], ["a", "b"], []], [[0, 1], [1, 1], [0, 0]]),
        (RegressionBaseDataset, [0.5, -3, 2**-30], [0.5, -3, 2**-30]),
    ],
)
def test_mind_dataset_reads_an_export_back_equal(run, tmp_path, base, labels, expected):
    splits = own_rows(base, labels)
    result = cli_json("cache", "export", "--format", "mindrecord", "--output", tmp_path / "out")
    moved = shutil.move(tmp_path / "out", tmp_path / "导出")

    output = run(f"""
        import json
        from mindspore.dataset import MindDataset
        for split in ("train", "dev", "test"):
            rows = MindDataset(f"{moved}/{{split}}.mindrecord", shuffle=False, num_parallel_workers=1)
            batch = next(rows.padded_batch(8, pad_info={{}}).create_dict_iterator(1, output_numpy=True))
            print(json.dumps({{name: column.tolist() for name, column in batch.items()}}))
    """)
    batches = dict(zip(("train", "dev", "test"), map(json.loads, output.splitlines()[-3:]), strict=True))
    columns = ["input_ids", "attention_mask"]
    ours = Dataset.from_cache(splits.key, columns_list=columns, test_columns_list=columns, shuffle=False)
    for split, batch in batches.items():
        assert [batch[name] for name in columns] == [column.tolist() for column in next(iter(ours[split]))]
        assert set(batch) == set(result["splits"][split]["columns"])
    assert batches["train"]["label"] == expected
    assert "label" not in batches["test"]
    assert json.loads((moved / "dataset.json").read_text("utf-8"))["labels"] == list(splits.labels)


def test_an_export_never_overwrites(tmp_path):
    own_rows(CLSBaseDataset, "aba")
    (tmp_path / "train.mindrecord").write_text("mine")
    for output in (tmp_path, tmp_path / "train.mindrecord"):
        result = cli("cache", "export", "--output", output)
        assert (result.exit_code, "never overwrites" in result.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_export_refuses_an_entry_with_a_changed_bit(tmp_path):
    [table] = own_rows(CLSBaseDataset, "aba")["train"].to_hf_dataset().cache_files
    with open(table["filename"], "r+b") as file:  # noqa: PTH123
        file.seek(-12, 2)
        file.write(b"\xff")
    result = cli("cache", "export", "--output", tmp_path)
    assert (result.exit_code, "checksum" in result.stderr) == (2, True)


def test_an_export_says_what_is_missing(tmp_path, monkeypatch):
    def error(*arguments):
        result = cli("cache", "export", "--output", tmp_path, *arguments)
        assert result.exit_code == 2
        assert list(tmp_path.iterdir()) == []
        return result.stderr

    assert "wenxin-x prepare" in error()
    own_rows(CLSBaseDataset, "aba")
    assert "use one of mindrecord" in error("--format", "tfrecord")
    monkeypatch.setitem(sys.modules, "mindspore", None)
    assert 'pip install ".[mindspore]"' in error()


@pytest.mark.mindspore
def test_a_users_own_file_is_a_source_and_a_cut_one_is_an_error(run, tmp_path):
    path = tmp_path / "train.mindrecord"
    run(f"""
        from mindspore.mindrecord import FileWriter
        writer = FileWriter("{path}")
        writer.set_header_size(1 << 16), writer.set_page_size(1 << 20)
        writer.add_schema({{
            "text": {{"type": "bytes"}}, "label": {{"type": "string"}}, "image": {{"type": "bytes"}},
            "ids": {{"type": "int64", "shape": [-1]}}, "weight": {{"type": "float32", "shape": []}},
        }})
        writer.write_raw_data([
            {{
                "text": f"好 {{n}}".encode(), "label": f"00{{n % 2}}", "image": bytes([255]),
                "ids": np.arange(n % 3), "weight": np.array(n / 2, "float32"),
            }}
            for n in range(2500)
        ])
        writer.commit()
    """)
    assert list(read_mindrecord(path)) == [
        {
            "text": f"好 {n}",
            "label": f"00{n % 2}",
            "image": b"\xff",
            "ids": list(range(n % 3)),
            "weight": n / 2,
        }
        for n in range(2500)
    ]
    dev = [{"text": "好", "label": "001"}]
    splits = CLSBaseDataset({"train": path, "dev": dev}, tokenizer="raw", batch_size=1)()
    assert (splits.labels, len(splits["train"])) == (("000", "001"), 2500)

    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"(?s)train.mindrecord: MindSpore cannot read.*\(.*read.*\).*Fix:"):
        list(read_mindrecord(path))


def test_a_file_without_its_index_is_an_error(tmp_path):
    (tmp_path / "train.mindrecord").touch()
    with pytest.raises(DataError, match=r"train\.mindrecord\.db is missing"):
        list(read_mindrecord(tmp_path / "train.mindrecord"))
