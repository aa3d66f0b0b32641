"""Sentences for places that show Markdown, such as MLflow's pages and pull requests."""

import re


def literal(text: str) -> str:
    """The sentence may quote users' columns and values, which must not become links, images or mentions."""
    return re.sub(r"[\\`*_\[\]<>|~#&$]|(?<=:)/|(?<=www)\.", r"\\\g<0>", " ".join(text.split())).replace("@", "@\u200b")
