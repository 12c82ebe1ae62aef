"""`blocks.validate`: the checks that posting or opening would make, with nothing shown."""

import re

from okayed.playground.api.arguments import Arguments
from okayed.playground.blocks import accept_blocks, accept_view
from okayed.playground.errors import ApiError
from okayed.playground.text import Json

_PROBLEM = re.compile(r"(?P<message>.*?)(?: \[json-pointer:/\w+(?P<pointer>.*)\])?")


def validate(args: Arguments) -> Json:
    given = [name for name in ("blocks", "message", "view") if name in args]
    if len(given) != 1:
        raise ApiError("invalid_arguments", "must provide exactly one of `blocks`, `view`, or `message`")
    value = args.json(kind := given[0])
    fields = value if isinstance(value, dict) else {}
    try:
        if kind == "view":
            accept_view(value, "home" if fields.get("type") == "home" else "modal")
        else:
            accept_blocks(value if kind == "blocks" else fields.get("blocks"))
    except ApiError as error:
        found = _PROBLEM.fullmatch(" ".join(str(error).partition(": ")[2].split()) or str(error))
        problem = {"code": "failed_constraint", **(found.groupdict("") if found else {})}
        raise ApiError(f"invalid_{kind}", errors=[problem]) from None
    return {}
