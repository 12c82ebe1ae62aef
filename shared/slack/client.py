"""The Slack client, and links into Slack."""

from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from shared.settings import Settings

Block = dict[str, Any]
TIMEOUT_SECONDS = 10
SLACK_FAILURES = (SlackApiError, ClientError, TimeoutError)
OUTAGES = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed"}
OUTAGES |= {"team_added_to_org", "org_login_required", "external_channel_migrating"}


def slack_client(settings: Settings, session: ClientSession) -> AsyncWebClient:
    """A client that never retries by itself, since the SDK's default retry can post twice."""
    return AsyncWebClient(
        token=settings.slack_bot_token.get_secret_value() if settings.slack_bot_token else None,
        base_url=settings.slack_api_url.rstrip("/") + "/",
        session=session,
        timeout=TIMEOUT_SECONDS,
        retry_handlers=[],
    )


def slack_session() -> ClientSession:
    """Kept open, so that calls reuse their connections. The SDK leaves a shared session's timeout to us."""
    return ClientSession(timeout=ClientTimeout(total=TIMEOUT_SECONDS))


def error_code(error: BaseException) -> str:
    """Slack's name for a failure; `http_STATUS` if the reply was not Slack's own; or the kind of silence."""
    if not isinstance(error, SlackApiError):
        return type(error).__name__
    data = getattr(error.response, "data", None)
    status = getattr(error.response, "status_code", None) or getattr(error.response, "status", "")
    return str(data["error"]) if isinstance(data, dict) and "error" in data else f"http_{status}"


def is_rate_limit(error: SlackApiError) -> bool:
    return error_code(error) in ("ratelimited", "rate_limited", "http_429")


def retry_after(error: SlackApiError) -> float:
    headers = {name.lower(): value for name, value in error.response.headers.items()}
    return float(headers.get("retry-after", 1))


def may_pass(error: SlackApiError) -> bool:
    """Whether the trouble is Slack's own, so that the same call may work later."""
    code = error_code(error)
    return code in OUTAGES or code.startswith("http_") or is_rate_limit(error)


def permalink(workspace_url: str, channel: str, ts: str, thread_ts: str | None = None) -> str:
    """Built here, which saves a call to chat.getPermalink. `workspace_url` is auth.test's `url`."""
    return (
        f"{workspace_url}archives/{channel}/p{ts.replace('.', '')}?thread_ts={thread_ts or ts}&cid={channel}"
    )


def escape(text: str) -> str:
    """Disarm pings and links in mrkdwn or fallback text. Prefer a rich_text block for untrusted text."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
