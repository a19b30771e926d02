"""Write the plan's reference page, its JSON Schema and the graph of steps from the code."""

import json
import re
from pathlib import Path

from latentbold.plan import reference
from latentbold.workflows.drawing import mermaid

OPENING = """# The plan

One TOML file states a whole analysis; [your own study](own-study.md) builds one step by step. An
unknown key is an error, paths are relative to the plan, and a list of one may be written as its
item. This page is generated from the code.

For completion and checks in an editor, run `latentbold schema > plan.schema.json` (or take
[this copy](plan.schema.json)), and start the plan with the line `#:schema ./plan.schema.json`.

"""

if __name__ == "__main__":
    docs = Path(__file__).parent
    (docs / "plan.md").write_text(OPENING + reference.markdown())
    (docs / "plan.schema.json").write_text(json.dumps(reference.json_schema(), indent=2) + "\n")
    page = docs / "python-api.md"
    page.write_text(
        re.sub("(?s)```mermaid\n.*?```", f"```mermaid\n{mermaid()}```", page.read_text())
    )
