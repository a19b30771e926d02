"""Published studies: each a plan and a task simulator."""
