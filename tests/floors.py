"""Check that each folder imports only from the floors below it. `make lint` runs this."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FLOORS = [
    ["modelyard"],
    ["components.features"],
    ["components.evaluation"],
    ["components.learners"],
    ["components.thresholds", "components.automl", "components.linker", "components.multimodal"],
    ["registry"],
    ["pipelines"],
    ["serving"],
    ["cli"],
]
HEIGHTS = {folder: height for height, floor in enumerate(FLOORS) for folder in floor}
MAY_LOOK_UP = {"modelyard/__init__.py"}


def folder_of(module):
    inner = module.removeprefix("modelyard.") + "."
    found = [folder for folder in HEIGHTS if inner.startswith(folder + ".")]
    if not found and inner.startswith("components.") and inner.count(".") > 2:
        sys.exit(f"{module} is on no floor; add its folder to FLOORS in {__file__}")
    return found[0] if found else "modelyard"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, f"{'.' * node.level}{node.module}.{alias.name}") for alias in node.names)


def violations(root):
    for top in dict.fromkeys(folder.split(".")[0] for folder in HEIGHTS):
        for path in sorted((root / top).rglob("*.py")):
            name = path.relative_to(root).as_posix()
            own = folder_of(name.removesuffix(".py").replace("/", "."))
            for line, module in imports(path):
                if module.startswith("."):
                    yield f"{name}:{line}: a relative import hides its floor"
                elif module.startswith("modelyard.") and name not in MAY_LOOK_UP:
                    other = folder_of(module)
                    if other != own and HEIGHTS[other] >= HEIGHTS[own]:
                        yield f"{name}:{line}: {own} may not import {other}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or None)
