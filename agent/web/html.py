"""Fills the HTML templates. Whatever they print is escaped."""

import base64
import functools
import hashlib
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from agent import VERSION
from agent.model.text import count, duration, moment, printable, reasons
from agent.status import freshness, wording
from agent.web import phrases

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ago=wording.ago,
        band=wording.band,
        clock_lag=freshness.clock_lag_s,
        counted=count,
        device_state=wording.device_state,
        duration=duration,
        figures=phrases.figures,
        label=lambda name, views: wording.name(views[name]) if name in views else name,
        legend=phrases.legend,
        moment=moment,
        multiple=wording.multiple,
        name=wording.name,
        number=wording.number,
        outcome=phrases.outcome,
        period=phrases.period,
        printable=printable,
        reasons=reasons,
        thousands="{:,}".format,
        url=lambda path, **query: f"{path}?{urlencode(query)}",
        when=phrases.when,
    )
    environment.globals.update(
        version=VERSION,
        kinds=wording.KINDS,
        style=_inline("style.css"),
        script=_inline("refresh.js"),
    )
    return environment


def _inline(name: str) -> dict[str, str]:
    """A file's text, and the hash by which the page's security policy lets it and no other run."""
    text = (_TEMPLATES / name).read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": f"sha256-{digest}"}
