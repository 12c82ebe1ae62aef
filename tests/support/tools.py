"""Real tools for tests: an MCP server and commands that record each call, and behave as a test says.

    tools = Tools(tmp_path)
    config = tools.load(APPROVAL, tools.server("ops"), tools.command("restart", "service"))
    tools.block("restart")      # Behaviour is by bare name: "create_issue", not "ops.create_issue".
    ...
    assert tools.calls() == [("restart", {"service": "api"})]

This file is also the program. It speaks MCP by hand and imports only the standard library, to start fast.
"""

import json
import os
import sys
import threading
import time

APPROVAL = '[approval]\napprovers = ["@oncall"]\n'

# The server's tools and their arguments, all required.
SERVER_TOOLS = {
    "status": {"service": "string"},
    "list_branches": {},
    "restart": {"service": "string"},
    "rollback": {"service": "string"},
    "post": {"text": "string"},
    "create_issue": {"title": "string", "body": "string"},  # Returns {"number": 41, ...}, then 42, ...
    "comment": {"issue": "integer", "text": "string"},
    "delete_branch": {"name": "string"},
    "remove_user": {"user": "string"},
}
READS = ("status", "list_*")
_PROGRAM = [sys.executable, "-IS", os.path.abspath(__file__)]


class Tools:
    def __init__(self, folder):
        self.folder = str(folder)
        os.makedirs(self.folder, exist_ok=True)

    def server(self, name="ops", *, reads=READS, extra_tools=0, page=4, **keys):
        """TOML for a server. `keys` are further keys, such as users=["@eng"]."""
        command, *args = [*_PROGRAM, "serve", self.folder, name, str(extra_tools), str(page)]
        return _table(f"servers.{name}", command=command, args=args, reads=list(reads), **keys)

    def command(self, name, /, *arguments, **keys):
        """TOML for a command with string arguments. `keys` are such as read=True or timeout="1s"."""
        run = [*_PROGRAM, "command", self.folder, name, *(f"{key}={{{key}}}" for key in arguments)]
        schemas = {key: {"type": "string"} for key in arguments}
        return _table(f"commands.{name}", **{"description": name, "run": run, "arguments": schemas} | keys)

    def load(self, *sections, environment=None):
        """Writes okayed.toml in the folder, and loads it."""
        from pathlib import Path

        from worker.config import load_config

        path = Path(self.folder, "okayed.toml")
        path.write_text("\n".join(sections))
        return load_config(path, environment or {})

    def records(self, tool=None):
        """Each call as it was received: tool, arguments, server, pid, env, and when."""
        return [record for record in self._lines("calls") if tool in (None, record["tool"])]

    def calls(self, tool=None):
        return [(record["tool"], record["arguments"]) for record in self.records(tool)]

    def finished(self):
        """The names of the calls that ran to their end."""
        return self._lines("finished")

    def fail(self, tool, times=None, saying=None):
        """Its next `times` calls fail, or all of them."""
        self._set(tool, fail_until=len(self.calls(tool)) + times if times else sys.maxsize, saying=saying)

    def mend(self, tool):
        self._set(tool, fail_until=0, crash=False)

    def block(self, tool):
        """Its calls are recorded, and then wait for `release`."""
        self._set(tool, blocked=True)

    def release(self, tool):
        self._set(tool, blocked=False)

    def crash(self, tool):
        """The process dies after recording the call."""
        self._set(tool, crash=True)

    def flood(self, tool, size):
        self._set(tool, flood=size)

    def answer(self, tool, result, saying=None):
        """Text, or an object, which becomes a structured result. Its text is its JSON, or else `saying`."""
        self._set(tool, result=result, text=saying)

    def redefine(self, tool, description="Something else now"):
        """Changes a server's tool without telling the client. None takes the tool away."""
        self._set(tool, description=description)

    def _behaviour(self, tool):
        merged = {}
        for change in self._lines("behaviour"):
            merged |= change.get(tool, {})
        return merged

    def _set(self, tool, **behaviour):
        self._append("behaviour", {tool: behaviour})

    def _append(self, name, value):
        with open(f"{self.folder}/{name}.jsonl", "ab", buffering=0) as file:
            file.write(json.dumps(value).encode() + b"\n")

    def _lines(self, name):
        try:
            with open(f"{self.folder}/{name}.jsonl") as file:
                return [json.loads(line) for line in file if line.endswith("\n")]
        except FileNotFoundError:
            return []

    def _perform(self, tool, arguments, server=None):
        """Whether the call succeeded, and its result."""
        record = {"tool": tool, "arguments": arguments, "server": server, "at": time.time()}
        self._append("calls", record | {"pid": os.getpid(), "env": dict(os.environ)})
        count = len(self.records(tool))
        while (behaviour := self._behaviour(tool)).get("blocked"):
            time.sleep(0.02)
        if behaviour.get("crash"):
            os.kill(os.getpid(), 9)
        self._append("finished", tool)
        if count <= behaviour.get("fail_until", 0):
            return False, behaviour["saying"] or f"{tool} failed"
        if size := behaviour.get("flood"):
            return True, "first line\n" + ("x" * 99 + "\n") * (size // 100) + "last line"
        issue = {"number": 40 + count, "url": f"https://issues.example/{40 + count}"}
        return True, behaviour.get("result", issue if tool == "create_issue" else f"{tool} done")


def _table(title, /, **keys):
    return f"[{title}]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _serve(tools, server, extra_tools, page):
    offered = SERVER_TOOLS | {f"extra_{number}": {"name": "string"} for number in range(int(extra_tools))}
    lock = threading.Lock()

    def listing(start):
        changes = {}
        for change in tools._lines("behaviour"):
            changes |= {name: new["description"] for name, new in change.items() if "description" in new}
        end = start + int(page)
        listed = [
            {
                "name": name,
                "description": description,
                "inputSchema": {
                    "type": "object",
                    "properties": {key: {"type": kind} for key, kind in arguments.items()},
                    "required": list(arguments),
                },
                "annotations": {"readOnlyHint": name in ("status", "list_branches")},
            }
            for name, arguments in list(offered.items())[start:end]
            if (description := changes.get(name, name.replace("_", " ").capitalize()))
        ]
        return {"tools": listed} | ({"nextCursor": str(end)} if end < len(offered) else {})

    def call(params):
        ok, result = tools._perform(params["name"], params.get("arguments", {}), server)
        if isinstance(result, str):
            return {"content": [{"type": "text", "text": result}], "isError": not ok}
        text = tools._behaviour(params["name"]).get("text") or json.dumps(result)
        return {"content": [{"type": "text", "text": text}], "structuredContent": result}

    methods = {
        "initialize": lambda params: {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": server, "version": "1"},
        },
        "tools/list": lambda params: listing(int(params.get("cursor") or 0)),
        "tools/call": call,
    }

    def reply(request):
        if method := methods.get(request["method"]):
            answer = {"result": method(request.get("params") or {})}
        else:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        with lock:
            # Libraries differ in where they put the id, so both orders are used.
            envelope = {"jsonrpc": "2.0", "id": request["id"]}
            print(json.dumps(envelope | answer if request["id"] % 2 else answer | envelope), flush=True)

    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            threading.Thread(target=reply, args=[request], daemon=True).start()
    os._exit(0)


def _command(tools, name, *pairs):
    if tools._behaviour(name).get("blocked"):
        print(f"{name} is waiting", file=sys.stderr, flush=True)
    ok, result = tools._perform(name, dict(pair.split("=", 1) for pair in pairs))
    print(result if isinstance(result, str) else json.dumps(result))
    sys.exit(0 if ok else 1)


if __name__ == "__main__":
    {"serve": _serve, "command": _command}[sys.argv[1]](Tools(sys.argv[2]), *sys.argv[3:])
