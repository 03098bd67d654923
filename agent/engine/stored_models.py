"""Copies the state of the Mahalanobis model and of STARE to and from their stored types."""

from msgspec.structs import astuple

from agent.detect.mahalanobis.model import MahalanobisState
from agent.detect.mahalanobis.moments import Moments
from agent.detect.stare.frame import Frame
from agent.detect.stare.grid import GridState
from agent.detect.stare.live import LiveStareState
from agent.detect.stare.survey import FieldScales
from agent.detect.stare.window import WindowState
from agent.engine.stored.models import StoredGrid, StoredMahalanobis, StoredStare, StoredWindow


def stored_mahalanobis(state: MahalanobisState, settings: str) -> StoredMahalanobis:
    moments = state.moments
    arrays = moments.count, moments.mean, moments.scatter, state.finest, state.waiting
    return StoredMahalanobis(settings, *arrays, state.calibrated, state.scale, state.wild_run)


def mahalanobis_state(stored: StoredMahalanobis) -> MahalanobisState:
    moments = Moments(stored.count, stored.mean, stored.scatter)
    return MahalanobisState(
        moments, stored.finest, stored.waiting, stored.calibrated, stored.scale, stored.wild_run
    )


def stored_stare(state: LiveStareState, settings: str) -> StoredStare:
    window = StoredWindow(*astuple(state.window)) if state.window else None
    grid = None
    if state.frame and state.grid:
        scales, *frame = astuple(state.frame)
        grid = StoredGrid(*astuple(scales), *frame, *astuple(state.grid))
    seqs = state.expiry_seq, state.next_seq, state.first_judged_seq, state.surveyed_seq
    return StoredStare(settings, window, grid, state.behind, *seqs, state.entered, state.held)


def stare_state(stored: StoredStare) -> LiveStareState:
    window = WindowState(*astuple(stored.window)) if stored.window else None
    frame = cells = None
    if grid := stored.grid:
        scales = FieldScales(
            grid.columns, grid.middle, grid.spread, grid.resolution, grid.low, grid.high
        )
        frame = Frame(scales, grid.least, grid.most, grid.origin, grid.axes, grid.cell_size)
        cells = GridState(grid.cells, grid.homes, grid.offsets, grid.cut)
    seqs = stored.expiry_seq, stored.next_seq, stored.first_judged_seq, stored.surveyed_seq
    return LiveStareState(window, stored.behind, *seqs, stored.entered, stored.held, frame, cells)
