"""Run vulture on the source alone, so that code which only a test calls counts as dead."""

import re
import sys
from pathlib import Path

from vulture import Vulture

CHECKOUT = Path(__file__).resolve().parents[1]
REGISTERED = ["@rule", "@blind_spot", "@options.command", "@click.*"]
CALLED_BY_LIBRARIES = ["writable", "resolve_command"]


def dead_code():
    templates = "".join(path.read_text() for path in CHECKOUT.glob("templates/*.j2"))
    in_templates = set(re.findall(r"\w+", templates))
    vulture = Vulture(ignore_names=CALLED_BY_LIBRARIES, ignore_decorators=REGISTERED)
    vulture.scavenge([CHECKOUT / "src"])
    for item in vulture.get_unused_code():
        # A record's field may be there only for a file's format, or for JSON.
        is_field = item.typ in ("variable", "attribute") and item.name.islower()
        if not is_field and item.name not in in_templates:
            yield item.get_report()


if __name__ == "__main__":
    sys.exit("\n".join(dead_code()) or None)
