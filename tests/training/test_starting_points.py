"""Runs that start from, or open, the folder of an earlier one."""

import json

import pytest

import wenxin_x

pytestmark = pytest.mark.backend


@pytest.mark.parametrize(("separate_pair", "head_is_new"), [(True, False), (False, True)])
def test_the_head_of_towers_is_kept_only_for_towers(train, bert, tmp_path, separate_pair, head_is_new):
    towers = train("pair", bert, separate_pair=True, max_steps=1)
    again = train("pair", towers.path, separate_pair=separate_pair, max_steps=1, output=tmp_path / "again")
    new = json.loads((again.path / "run.json").read_bytes())["weights"]["new"]
    assert ("head.output.weight" in new) == head_is_new


def test_a_model_whose_description_lost_a_key_is_refused(train, load):
    description = train("classification", "bow", max_steps=1).path / "model/model.json"
    content = json.loads(description.read_bytes())
    del content["network"]
    description.write_text(json.dumps(content))
    description.with_name("checksums.json").unlink()  # or the edit would be named as damage
    with pytest.raises(wenxin_x.ConfigError, match=r"incomplete \('network'\)"):
        load(description.parent)
