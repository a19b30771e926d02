"""The report's sections: each module here that has a `TITLE` is one.

A section has `TITLE`, a number `ORDER` that places it, and any of:

- `build(store, plan) -> list[Block]`, from the files in OUT; no blocks, no section;
- `participant(store, plan, participant) -> list[Block]`, for that participant's quality page;
- `methods(plan) -> Methods`, from the plan alone, in the present tense so that it also serves a
  preregistration.
"""
