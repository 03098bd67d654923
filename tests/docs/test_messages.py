import json
import re
from pathlib import Path

import jsonschema

from agent.site_file.schemas import schema


def test_the_manuals_messages_fit_the_schema():
    text = (Path(__file__).parents[2] / "docs/messages.md").read_text(encoding="utf-8")
    examples = [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]
    assert [example["type"] for example in examples] == ["incident", "alert", "status"]
    for example in examples:
        jsonschema.validate(example, schema("message"))
