"""What can become of a rival in one participant's design, as designs and verdicts both spell it."""

ADDED = "added"
IN_GLM = "in the GLM already"
CONSTANT = "does not vary"
MISSING = "missing on most trials"
