"""Find and run the examples in the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

from running import ONE_PROCESSOR

ROOT = Path(__file__).resolve().parents[1]
WHOLE = slice(None)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """List a page's code blocks: language, the file that it is titled as, and its text."""
    return re.findall(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', page.read_text())


def follow(page, folder, part=WHOLE):
    """Do as a reader would: save the titled blocks, and run the `sh` and `python` ones in order."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    commands, program = [], ""
    for language, title, text in blocks(page)[part]:
        if title:
            commands.append(["bash", "-c", 'printf %s "$1" > "$0"', title, text])
        elif language == "sh":
            commands.append(["bash", "-ec", text])
        elif language == "python":
            program += text
    if program:
        Path(folder, "example.py").write_text(program)
        commands.append([sys.executable, "example.py"])
    said = ""
    for command in commands:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"PATH": path} | ONE_PROCESSOR,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr[-3000:]}"
        said += done.stdout + done.stderr
    return said
