"""User agents: one spelling for each, and which of them are robots."""

import re
from functools import cache
from typing import Any
from urllib.parse import unquote_to_bytes

import re2
from crawlerdetect.providers import crawlers, exclusions

from visitprofiles.logs.classifying.escapes import unescape
from visitprofiles.logs.patterns import Patterns
from visitprofiles.settings import LogSettings

_MAX_AGENT_BYTES = 512
_SPACE = ord(" ")
_NO_BROWSER = (
    r"https?://|www\.|\w@[\w-]+\.[a-z]",  # Whom to contact.
    r"^\D*$",  # No version.
    r"^(?:\W|user-agent|mozila|mozlila|mozzil)|<[?!]|\$\{",  # Pasted, misspelt, or an attack.
    r"\(compatible;?[^;()]*\)$",  # No platform.
    r"scan\b|scanner|\bprobe\b",
    r"\bagent-\w+/|\w(?:agent|-user|-research)/\d",  # An assistant that browses for someone.
)
"""What no browser says, whatever the list knows."""
_NO_BROWSERS, _ROBOTS = range(2)
_UNLESS = re.compile(r"(\w*+)\(\?!([^()]*)\)")


def decoded_agent(logged: bytes) -> bytes:
    """Return the agent as the browser sent it, as far as the log's escapes allow."""
    agent = unescape(logged)
    if agent[:1] == b'"' == agent[-1:]:  # Logstash's grok patterns keep the quotes.
        agent = agent[1:-1]
    if _SPACE not in agent:  # W3C logs write a space as +, %20 or %2520.
        agent = unquote_to_bytes(unquote_to_bytes(agent.replace(b"+", b" ")))
    return b"" if agent == b"-" else agent[:_MAX_AGENT_BYTES].strip()


def agent_identity(agent: bytes) -> bytes:
    """Return a decoded agent without the characters that some formats cannot keep apart."""
    return agent.translate(None, b' +\\"\t\x7f')


def prefetches_next_page(agent: bytes) -> bool:
    """Return whether a browser fetches `<link rel="next">` unasked, as only Gecko does."""
    return agent.find(b"Gecko/") >= 0


class RobotAgents:
    def __init__(self, settings: LogSettings) -> None:
        self._robots = Patterns("robot_agents", settings.robot_agents, re.IGNORECASE)
        self._humans = Patterns("human_agents", settings.human_agents, re.IGNORECASE)

    def is_listed_as_human(self, agent: bytes) -> bool:
        return self._humans.found_in(agent.decode(errors="replace"))

    def includes(self, agent: bytes) -> bool:
        """Return whether a decoded agent is a robot's."""
        text = agent.decode(errors="replace")
        is_robot = not agent or _is_listed(agent) or self._robots.found_in(text)
        return is_robot and not self.is_listed_as_human(agent)


def _is_listed(agent: bytes) -> bool:
    """Apply crawlerdetect's list. Its browser words keep phones such as CUBOT from matching."""
    patterns, browser_words = _lists()
    found = patterns.Match(agent)
    return bool(found) and (
        _NO_BROWSERS in found or _ROBOTS in (patterns.Match(browser_words.sub(b"", agent)) or ())
    )


@cache
def _lists() -> tuple[Any, re.Pattern[bytes]]:
    """RE2 tries many alternatives in one pass, where `re` tries them one by one."""
    # RE2 has no look-ahead, so "A(?!B)" becomes A, and AB one of the browser words.
    listed = "|".join(crawlers.data)
    words = [before + after for before, after in _UNLESS.findall(listed)] + exclusions.data
    options = re2.Options()
    options.case_sensitive, options.never_capture, options.max_mem = False, True, 32 << 20
    options.encoding = re2.Options.Encoding.LATIN1
    patterns = re2.Set.SearchSet(options)
    patterns.Add("|".join(_NO_BROWSER).encode())
    patterns.Add(_UNLESS.sub(r"\1", listed).encode())
    patterns.Compile()
    return patterns, re.compile("|".join(words).encode(), re.IGNORECASE)
