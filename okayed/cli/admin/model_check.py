"""The check of the model, for `setup` and `doctor`."""

from okayed.cli.admin.findings import Finding, fail, ok, warn
from shared.errors import UserError
from shared.settings import Settings
from worker.agent.llm.model import check_model


async def check_the_model(settings: Settings) -> list[Finding]:
    try:
        return [(ok if settings.model_is_set else warn)("model", await check_model(settings))]
    except UserError as error:
        return [fail("model", error)]
