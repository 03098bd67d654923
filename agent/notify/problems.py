"""Notices of a gateway's own problems, such as a full disk. No I/O.

Memory: MAX_PROBLEMS for each gateway.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from agent.model.clocks import GatewayTime
from agent.notify.notifier import Notifier
from agent.notify.types import Names, Notice

MAX_PROBLEMS = 20
MAX_CHARS = 400
SETTLE_S = 5.0
"""A problem is told when it has lasted this long."""
LINK_SETTLE_S = 1800.0
"""The same for a link or an address that fails, which is usual where the line is bad."""
OVER_S = 600.0
"""A problem is over when it has been absent for this long, so that one which comes and goes, or
that a restart has yet to find again, is told once."""
_OF_A_LINK = ("cannot deliver to ", "cannot read the buttons ", "Upstream broker ")
_PREFIX = "problem "


class _Problem(Struct):
    notice: Notice
    told_at_s: float
    """When it is to be told, or -inf once it has been."""
    seen_s: float


class ProblemNotices:
    def __init__(self, notifier: Notifier, now: GatewayTime, own_name: str) -> None:
        """It goes on with the problems that the notifier has from before a restart.

        `own_name` is the word for this computer, such as `gateway`.
        """
        self._notifier, self._own_name = notifier, own_name
        self._by_gateway: dict[str, dict[str, _Problem]] = {}
        for notice in notifier.told():
            if notice.id.startswith(_PREFIX):
                gateway = notice.id.split(" ", 2)[2]
                notice = replace(notice, kind="problem", gateway=gateway, muted=True)
                problems = self._by_gateway.setdefault(gateway, {})
                problems[notice.id] = _Problem(notice, -inf, now.mono_s)

    @property
    def gateways(self) -> list[str]:
        """The gateways that have a problem, or had one lately."""
        return list(self._by_gateway)

    @property
    def is_settling(self) -> bool:
        """Whether a problem has yet to last long enough to be told."""
        return any(x.told_at_s > -inf for each in self._by_gateway.values() for x in each.values())

    def notices(self) -> Iterator[Notice]:
        for problems in self._by_gateway.values():
            yield from (each.notice for each in problems.values() if each.told_at_s == -inf)

    def update(
        self, gateway: str, texts: Iterable[str], now: GatewayTime, names: Names = ()
    ) -> None:
        """Take a gateway's problems as they are now. This computer's own are under the name "".

        With `names`, only the entries whose `devices` match one are told.
        """
        problems, now_s = self._by_gateway.pop(gateway, {}), now.mono_s
        for notice in (self._notice(gateway, text, names) for text in texts):
            if known := problems.get(notice.id):
                known.notice, known.seen_s = notice, now_s
            elif len(problems) < MAX_PROBLEMS:
                is_of_a_link = any(each in notice.summary for each in _OF_A_LINK)
                settle_s = LINK_SETTLE_S if is_of_a_link else SETTLE_S
                problems[notice.id] = _Problem(notice, now_s + settle_s, now_s)
        for key, each in list(problems.items()):
            if each.seen_s == now_s and -inf < each.told_at_s <= now_s:
                each.told_at_s = -inf
                self._notifier.opened(each.notice, now)
            elif each.seen_s < now_s and (each.told_at_s > -inf or now_s - each.seen_s >= OVER_S):
                del problems[key]
                self._notifier.ended(key, f"This is over: {each.notice.summary}", now)
            elif each.seen_s < now_s:
                # Nobody is told or reminded of a problem while it is absent.
                each.notice = replace(each.notice, muted=True)
        if problems:
            self._by_gateway[gateway] = problems

    def _notice(self, gateway: str, text: str, names: Names) -> Notice:
        """Texts that differ only in their numbers are of one problem."""
        checksum = zlib.crc32(re.sub(r"\d[\d,.]*", "", text).encode(errors="replace"))
        return Notice(
            id=f"{_PREFIX}{checksum:x} {gateway}",
            device=names[0] if names else None,
            aliases=names[1:],
            name=gateway or self._own_name,
            what="needs attention",
            severity="warning",
            summary=f"{gateway or f'The {self._own_name}'} has a problem: {text[:MAX_CHARS]}",
            kind="problem",
            gateway=gateway,
            immediate=True,
        )
