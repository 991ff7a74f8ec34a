"""Stop the clock of a chat template that prints the date, so that every day gives the same prompts."""

import json
from datetime import date

ChatTemplate = str | dict[str, str]
"""A tokenizer has one template, or several by name."""

_DIRECTIVES = (*"aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyYzZf", *(f"-{letter}" for letter in "dHIjmMSy"))
# An argument to a template cannot be a function, but a macro hides the one that transformers defines.
_MACRO = (
    "{% macro strftime_now(format) %}{% for part in format.split('%%') %}"
    "{{ '' if loop.first else '%' }}{{ part FILTERS }}{% endfor %}{% endmacro %}\n"
)


def asks_for_date(template: ChatTemplate | None) -> bool:
    return "strftime_now" in str(template)


def with_date(template: ChatTemplate, today: date) -> ChatTemplate:
    """The date is in the template itself, so whoever calls `apply_chat_template` gets it. The time is midnight."""
    filters = "".join(f"| replace('%{code}', {json.dumps(today.strftime(f'%{code}'))})" for code in _DIRECTIVES)
    macro = _MACRO.replace("FILTERS", filters)
    return macro + template if isinstance(template, str) else {name: macro + text for name, text in template.items()}
