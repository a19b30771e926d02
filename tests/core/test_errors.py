import pickle

from latentbold.core.errors import combined


def test_problems_are_flattened_and_a_shared_one_is_told_once():
    inner = combined([f"sub-0{n}_run-1_events.tsv: no column 'x'." for n in (1, 2)])
    message = str(combined([pickle.loads(pickle.dumps(inner)), "sub-03: no mask."]))
    assert message.splitlines() == [
        "2 problems:",
        "- sub-01_run-1_events.tsv: no column 'x'. (Likewise for sub-02_run-1.)",
        "- sub-03: no mask.",
    ]
