"""`schema`: the JSON Schema of the site file or of a message."""

import argparse
import json

from agent.site_file.schemas import SCHEMAS, schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        choices=SCHEMAS,
        help="; ".join(f"{name}: {title}" for name, (_, title) in SCHEMAS.items()),
    )


def main(arguments: argparse.Namespace) -> int:
    print(json.dumps(schema(arguments.name), indent=2))
    return 0
