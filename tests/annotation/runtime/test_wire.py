import numpy as np
import pytest

from annotation.runtime import wire
from fast_core.data import Progress, ask


def test_values_come_back_with_their_types():
    value = [Progress("stage"), {1: ask("héllo\n\u2028")}, (None, 2.5), {"dataclass": "just a key"}]
    assert wire.loads(wire.dumps(value)) == value
    array = wire.loads(wire.dumps(np.eye(2, 3, dtype=np.float32).T))
    assert array.dtype == np.float32
    assert array.tolist() == np.eye(3, 2).tolist()


@pytest.mark.parametrize("target", ['"os", "getcwd"', '"annotation.runtime.wire", "dumps"'])
def test_a_line_can_call_nothing(target):
    with pytest.raises(ValueError, match="not one of our dataclasses"):
        wire.loads(f'{{"dataclass": [{target}, []]}}')
