"""What an operator may ask of the daemon, or tell it to do."""

from agent.daemon.context import Context
from agent.model.status import Status
from agent.model.views import DeviceDetail
from agent.system.log import log
from agent.system.part import Part


class Operations(Part):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._engine = context.engine

    def status(self) -> Status:
        return self._context.status()

    def detail(self, device: str) -> DeviceDetail | None:
        return self._engine.detail(device)

    def mute(self, device: str, duration_s: float) -> None:
        self._engine.mute(device, duration_s, self._context.now)
        self._carried_out(
            f"muted {device} for {duration_s:g} s" if duration_s else f"unmuted {device}"
        )

    def relearn(self, device: str) -> None:
        self._engine.relearn(device, self._context.now)
        self._carried_out(f"relearning {device}")

    def _carried_out(self, what: str) -> None:
        self._context.commit()
        log.info("%s", what)
