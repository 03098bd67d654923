"""The command line. A command's module is imported only when it runs, to keep the daemon small."""

import argparse
import importlib
import io
import os
import sys

from agent import VERSION
from agent.model.errors import AgentError

COMMANDS = {
    "demo": "see the whole product on this computer, with simulated sensors",
    "inspect": "show how each message is read, or write a site file for what is heard",
    "check": "validate a site file and, with --connect, try both brokers",
    "run": "run the daemon",
    "status": "show the links, the queue and each device of a running daemon",
    "history": "list past and open incidents",
    "export": "write a device's values by quarter of an hour as CSV",
    "ack": "say that an incident is being seen to, or that it was no fault",
    "mute": "keep devices quiet for a while",
    "learn": "teach a device its normal from an export",
    "relearn": "forget what a device has learned, and calibrate it again",
    "rename": "give a replaced or renamed sensor the old one's models and history",
    "backup": "copy the state of a running daemon",
    "fleet": "show every site on the upstream broker, or keep watch over them",
    "replay": "run a recording through the engine, and publish nothing",
    "schema": "print the JSON Schema of the site file or of a message",
}


def main() -> int:
    # The matrices are tiny, so BLAS threads would only spin. This must be set before NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser(sys.argv[1:2]).parse_args()
        status: int = arguments.command(arguments)
        sys.stdout.flush()
    except AgentError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"{error.filename or 'stare-agent'}: {error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 1
    return status


def _parser(chosen: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stare-agent", description="Finds faults in MQTT sensor streams."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, job in COMMANDS.items():
        command = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")
        if name in chosen:
            module = importlib.import_module(f"agent.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(command=module.main)
    return parser
