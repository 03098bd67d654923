"""`run`: the daemon."""

import argparse
import gc

from agent import VERSION
from agent.commands.arguments import add_config_argument
from agent.config.site import Site
from agent.daemon.signals import Signals
from agent.model.errors import ConfigError
from agent.site_file import load_located_site, state_dir
from agent.system.log import log, start_log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    signals = Signals()
    path = arguments.config
    site = load_located_site(path)
    folder = state_dir(site)

    def reload() -> Site:
        site = load_located_site(path)
        if state_dir(site) != folder:
            raise ConfigError(f"{path}: state_dir: this cannot change in a reload; restart instead")
        return site

    start_log()
    log.info("stare-agent %s for site %s, with its state in %s", VERSION, site.site, folder)
    # Imported late, so that a mistake in the site file is reported at once.
    from agent.daemon import footprint

    footprint.share_one_heap()
    footprint.defer_unused_numpy()
    # This imports SciPy, and so must come after the line above.
    from agent.daemon.loop import Daemon

    # What is imported lives for ever, so the collector need not walk it again.
    gc.freeze()
    Daemon(site, folder, reload, signals).run()
    return 0
