"""Uploading a file in Slack's three steps, and downloading one."""

import asyncio
import re
import secrets
from dataclasses import dataclass

from aiohttp import web

from okayed.playground.api.arguments import Arguments
from okayed.playground.api.chat import Chat
from okayed.playground.errors import ApiError
from okayed.playground.sample import BOT
from okayed.playground.text import Json
from okayed.playground.workspace import WorkspaceStore, new_id


@dataclass
class Upload:
    name: str
    key: str
    content: bytes | None = None


class Files:
    def __init__(self, workspace: WorkspaceStore, chat: Chat, scopes: frozenset[str]) -> None:
        self.base_url = ""
        self._workspace, self._chat, self._scopes = workspace, chat, scopes
        self._uploads: dict[str, Upload] = {}

    def get_upload_url(self, args: Arguments) -> Json:
        if not args.number("length", 0):
            raise ApiError("missing_argument", "length must be above 0")
        self._uploads[file_id := new_id("F")] = upload = Upload(args.need("filename"), secrets.token_hex(16))
        return {"file_id": file_id, "upload_url": f"{self.base_url}upload/{file_id}/{upload.key}"}

    async def receive(self, request: web.Request) -> web.Response:
        upload = self._uploads.get(request.match_info["id"])
        if not upload or upload.key != request.match_info["key"]:
            raise web.HTTPNotFound
        upload.content = await request.read()
        return web.Response(text=f"OK - {len(upload.content)}")

    def complete_upload(self, args: Arguments) -> Json:
        if channel := args.text("channel_id"):
            if not re.fullmatch(r"[CGDZ][A-Z0-9]{8,}", channel):
                raise ApiError("invalid_arguments", "channel_id must be a conversation's id")
            self._chat.joined(channel)
        args.ts("thread_ts")
        files = []
        for named in args.json("files") or [{}]:
            upload = self._uploads.pop(named.get("id"), None)
            if not upload or upload.content is None:
                raise ApiError("file_not_found")
            content = upload.content.decode(errors="replace")
            file = self._workspace.put_file(self.base_url, named["id"], upload.name, content, channel)
            files.append(file | {"title": named.get("title") or upload.name})
        if channel:  # Slack shares the file later, so the reply names no message.
            shared = {"text": args.text("initial_comment"), "files": files, "subtype": "file_share"}
            asyncio.get_running_loop().call_soon(self._chat.publish, channel, shared, args)
        return {"files": [{"id": file["id"], "title": file["title"]} for file in files]}

    async def download(self, request: web.Request) -> web.Response:
        file = self._workspace.files.get(request.match_info["id"], {})
        channel = self._workspace.channels.get(file.get("channel", ""))
        signed_in = request.headers.get("Authorization") == f"Bearer {self._workspace.secrets['bot']}"
        if signed_in and "files:read" in self._scopes and channel and BOT in channel.members:
            return web.Response(text=file["content"])
        # Slack gives no error status here, only its sign-in page.
        return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
