"""Render a report as one HTML file that loads nothing."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from modelyard.words import Language, Words


def render(package: str, language: Language, template: str = "report.html", /, **content: Any) -> str:
    """A template of that package. Templates write `t(english, japanese)`; all else is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("modelyard.components.evaluation")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"language": language, "t": lambda en, ja: Words(en, ja).spoken(language)}
    environment.filters |= {"percent": percent, "count": "{:,}".format, "figure": figure}
    return environment.get_template(template).render(**content)


def percent(share: float) -> str:
    """Whole percents, but never 0% or 100% for what is only near it."""
    return f"{share:.1%}" if 0 < abs(share) < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:#.4g}".rstrip(".")
