"""Messages and views as a person sees them. Each is a snapshot, so an old one can still be clicked."""

from dataclasses import dataclass, field
from functools import cached_property

from okayed.playground.blocks import controls
from okayed.playground.errors import NotPossible
from okayed.playground.text import Json, Names, live_elements, mentioned, plain


@dataclass(frozen=True, repr=False)
class Surface:
    raw: Json
    names: Names = field(compare=False)

    @property
    def blocks(self) -> list[Json]:
        return list(self.raw.get("blocks", ()))

    @cached_property
    def text(self) -> str:
        blocks = self.blocks or [{"type": "mrkdwn", "text": self.raw.get("text", "")}]
        return "\n".join(filter(None, (plain(block, self.names) for block in blocks)))

    @cached_property
    def _buttons(self) -> list[Json]:
        return [
            control | {"block_id": block["block_id"]}
            for block in self.blocks
            for control in controls(block)
            if control["type"] == "button"
        ]

    @property
    def buttons(self) -> list[str]:
        return [button["text"]["text"] for button in self._buttons]

    def button(self, label: str, nth: int = 0) -> Json:
        found = [button for button in self._buttons if button["text"]["text"] == label]
        if len(found) <= nth:
            raise NotPossible(f"There is no {label!r} button on:\n{self}")
        return found[nth]

    @property
    def links(self) -> list[str]:
        """The address of every live link and link button."""
        return [node["url"] for node in live_elements(self.raw, {}) if "url" in node]

    @property
    def mentions(self) -> set[str]:
        return set(filter(None, map(mentioned, live_elements(self.raw, {}))))

    def __repr__(self) -> str:
        return self.text + "".join(f" [{label}]" for label in self.buttons)


@dataclass(frozen=True, repr=False)
class Message(Surface):
    channel: str
    only_for: str | None = None  # Set on an ephemeral message.

    @property
    def ts(self) -> str:
        return str(self.raw["ts"])

    @property
    def thread_ts(self) -> str:
        """The root of its thread, which is the message itself at the top level."""
        return str(self.raw.get("thread_ts", self.ts))

    @property
    def is_reply(self) -> bool:
        return self.thread_ts != self.ts

    @property
    def user(self) -> str:
        return str(self.raw.get("user", ""))

    @property
    def reactions(self) -> list[str]:
        return [reaction["name"] for reaction in self.raw.get("reactions", ())]

    def __repr__(self) -> str:
        author = self.names.get(self.user, self.raw.get("username", ""))
        private = f" (only for {self.names[self.only_for]})" if self.only_for else ""
        return f"{self.ts} {author}{private}: {super().__repr__()}"


@dataclass(frozen=True, repr=False)
class View(Surface):
    """A modal or a Home tab."""

    @property
    def title(self) -> str:
        return str(self.raw["title"]["text"])

    @property
    def inputs(self) -> dict[str, Json]:
        """Input blocks by label."""
        return {block["label"]["text"]: block for block in self.blocks if block["type"] == "input"}
