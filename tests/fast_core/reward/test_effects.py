import numpy as np
import pytest

from fast_core.features import Feature
from fast_core.reward.effects import clear_groups
from fast_core.reward.farm import Gaussian

FEATURES = [Feature(name, "", "", "") for name in ("Technical depth", "Reading level", "Lists")]
TOGETHER = np.array([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(("error", "members"), [(0.3, [0, 1]), (0.05, [1, 0])])
def test_a_group_has_its_first_name_until_the_labels_single_out_another(error, members):
    posterior = Gaussian(np.array([0.4, 0.8, 0, 0]), np.eye(4) * error**2)
    [group] = clear_groups(FEATURES, posterior, TOGETHER, np.ones(3, dtype=bool))
    assert list(group) == members
