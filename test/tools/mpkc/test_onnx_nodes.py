import random

import onnx_nodes
import pytest
from onnx_nodes import PASSED

OPERATORS = onnx_nodes.by_operator()
STALE = "if that is meant, run onnx_nodes.py --write-table"

pytestmark = pytest.mark.skipif(not OPERATORS, reason="it needs the package libonnx-testdata")


@pytest.fixture(scope="module")
def results(mpkc):
    return list(onnx_nodes.run_all(mpkc, onnx_nodes.names()))


@pytest.mark.parametrize("operator", OPERATORS)
def test_one_of_each_operator_does_what_the_table_says(mpkc, operator):
    result = onnx_nodes.run_one(mpkc, random.Random(operator).choice(OPERATORS[operator]))
    assert result.acceptable, str(result)
    assert onnx_nodes.committed_counts()[operator][result.verdict] > 0, f"{result}; {STALE}"


@pytest.mark.parametrize("name", onnx_nodes.TRUNCATING)
def test_casts_to_bfloat16_round(mpkc, name):
    result = onnx_nodes.run_one(mpkc, name)
    assert result.verdict == PASSED, str(result)


@pytest.mark.full
def test_each_passes_or_is_refused_by_name(results):
    assert [str(result) for result in results if not result.acceptable] == []
    assert sum(result.verdict == PASSED for result in results) >= 570


@pytest.mark.full
def test_the_table_is_current(results):
    assert onnx_nodes.TABLE.read_text() == onnx_nodes.table(results), STALE
