import io

import numpy as np
from first_level.building import trials
from matplotlib import rc_context
from matplotlib.figure import Figure as Canvas

from latentbold.report.blocks import Figure, Table, Text
from latentbold.report.sections import design, exclusions

PLAN = """
columns.later = "onset + 0.4"
exclusions.run = { mean_fd = 0.5, high_motion = 0.25 }
[glm.m]
runs = "concatenate"
contrasts.win = "win"
events.win = {}
events."=$press" = { where.trial_type = "win", onset = "later" }
"""


def test_timing_high_vifs_and_exclusions_are_shown_and_every_figure_draws(study):
    for level in (0.1, 0.1, 0.9):
        motion = {"framewise_displacement": np.full(100, level)}
        study.add(trials(), confounds=motion, sidecar={"StartTime": 0.96}, mask=np.ones((7, 6, 5)))
    study.fit(PLAN)
    given = study.analysis.store, study.analysis.plan
    blocks = [
        block
        for section in (design, exclusions)
        for block in section.build(*given) + section.participant(*given, "sub-01")
    ]
    text = " ".join(block.text for block in blocks if isinstance(block, Text))
    assert "sampled at 0.96 s, 2.96 s" in text and "0 participant(s) and 1 run(s)" in text
    assert "over 25% of volumes displaced by more than 0.5 mm" in text
    vifs = next(block for block in blocks if isinstance(block, Table))
    assert list(vifs.table["to blame"][:2]) == ["=$press", "win"] and set(vifs.tones) == {"warn"}
    figures = [block for block in blocks if isinstance(block, Figure)]
    assert len(figures) == 5
    with rc_context({"text.parse_math": False}):
        for figure in figures:
            figure.draw(canvas := Canvas(figure.size))
            canvas.savefig(io.BytesIO(), dpi=30)
    assert "Runs share their task regressors" in " ".join(design.methods(given[1]).paragraphs)
