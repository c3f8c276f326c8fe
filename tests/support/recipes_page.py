"""Writes the recipes into docs/frameworks.md. Run it with `make recipes`."""

from itertools import groupby
from pathlib import Path

from prefixwatch.processors.advice.recipes import all_recipes

PAGE = Path(__file__).parents[2] / "docs/frameworks.md"
MARK = "<!-- `make recipes` writes the rest from processors/advice/recipes.toml. -->\n"


def page():
    lines = []
    for name, recipes in groupby(all_recipes(), lambda recipe: recipe.frameworks[0]):
        lines += ["", f"### {name}", "", "| Feature | Finding | Fix |", "|---|---|---|"]
        above = ""
        for recipe in recipes:
            fix, above = "The same" if above.endswith(recipe.fix) else recipe.fix, recipe.fix
            causes = ", ".join(f"`{cause}`" for cause in recipe.causes or recipe.causes_on_stack)
            lines.append(f"| {recipe.feature or 'Your own code'} | {causes} | {fix} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
