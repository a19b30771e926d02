import json

import numpy as np
import pytest
from scipy import stats

from latentbold.core.errors import InputError
from latentbold.stats.model_selection import exceedance_probability, random_effects


def test_matches_spm_and_macs(reference):
    for case in json.loads((reference / "bms/rfx_bms.json").read_text()).values():
        result, spm = random_effects(case["lme"], prior=case["alpha0"][0]), case["spm"]
        assert result.alpha == pytest.approx(spm["alpha"], abs=1e-8)
        assert result.expected == pytest.approx(spm["expected"], abs=1e-8)
        assert result.bor == pytest.approx(spm["bor"], abs=1e-8)
        assert result.exceedance == pytest.approx(spm["exceedance"], abs=5e-3)
        assert result.protected == pytest.approx(spm["protected_exceedance"], abs=5e-3)
        # MACS integrates where SPM samples, but stops iterating later, so start from its counts.
        integrated = exceedance_probability(np.array(case["macs"]["alpha"]))
        assert integrated == pytest.approx(case["macs"]["exceedance"], abs=1e-3)


@pytest.mark.parametrize("participants", [1, 4, 30, 600])
def test_two_models_follow_the_beta_distribution(participants):
    result = random_effects(np.random.default_rng(0).normal(0, 3, (participants, 2, 50)))
    assert result.exceedance[0] == pytest.approx(stats.beta.sf(0.5, *result.alpha), abs=1e-5)


def test_voxels_are_independent_of_each_other_and_of_threads():
    evidence = np.random.default_rng(1).normal(-500, 2, (12, 3, 1500))
    together = random_effects(evidence, threads=2)
    for voxel in (0, 700, 1499):
        alone = random_effects(evidence[..., voxel])
        assert together.protected[:, voxel] == pytest.approx(alone.protected, abs=1e-10)


def test_missing_evidence_is_refused():
    with pytest.raises(InputError, match="finite"):
        random_effects([[0.0, np.nan], [1.0, 2.0]])


def test_a_participant_takes_no_part_at_a_voxel_that_they_lack():
    evidence = np.random.default_rng(0).normal([[0], [1], [0]], 2, (9, 3, 2))
    alone = random_effects(evidence[2:, :, 0])
    evidence[:2, :, 0] = np.nan
    found = random_effects(evidence)
    assert found.protected[:, 0] == pytest.approx(alone.protected)
    assert found.alpha[:, 0] == pytest.approx(alone.alpha)
