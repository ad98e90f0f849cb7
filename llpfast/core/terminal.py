"""Users' text is shown on a terminal as text."""

import re

# Control codes other than tab and line feed, and the marks that reverse the direction of writing.
STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return STEERING.sub(lambda match: ascii(match[0])[1:-1], text)
