"""The configuration that a worker started in this folder would load."""

from okayed.configuration import find_config
from shared.logs import configure_logs
from shared.settings import Settings
from shared.text.redact import Redactor
from worker.config import Config


def current_config(settings: Settings) -> Config:
    return find_config(settings, in_playground=not settings.slack_bot_token)


def quiet_redactor(settings: Settings) -> Redactor:
    """Sends the log through it too. The command reports each problem itself, so the log need not."""
    redactor = Redactor(settings.secrets())
    level = "DEBUG" if settings.log_level == "DEBUG" else "CRITICAL"
    configure_logs(settings.model_copy(update={"log_level": level}), redactor)
    return redactor
