"""ONNX graphs against the network's own code, with no framework in either."""

import itertools

import onnx
import pytest

from tests.exporting.networks import NETWORKS, check_graphs, random_weights
from wenxin_x.graphs import onnx_files
from wenxin_x.graphs.host import HostOps


def check(network, folder):
    numbers = itertools.count()

    def runner_of(graph):
        prefix = folder / f"graph{next(numbers)}"
        onnx_files.save_onnx(graph, random_weights(network), prefix)
        onnx.checker.check_model(prefix.with_suffix(".onnx"), full_check=True)
        return onnx_files.open_onnx(prefix)

    check_graphs(network, HostOps(random_weights(network)), runner_of)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_graph_is_valid_and_equals_the_network_at_any_shape(name, tmp_path):
    check(NETWORKS[name], tmp_path)


def test_weights_too_large_for_one_file_lie_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files, "_LARGEST_FILE", 0)
    check(NETWORKS["t5"], tmp_path)
    data, model = tmp_path / "graph0.onnx.data", tmp_path / "graph0.onnx"
    assert data.stat().st_size
    assert data.stat().st_mode == model.stat().st_mode
