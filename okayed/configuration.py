"""Which configuration a worker started in this folder goes by."""

from okayed.sample import sample_config
from shared.environment import load_environment
from shared.errors import UserError
from shared.settings import Settings
from worker.config import Config, load_config


def find_config(settings: Settings, *, in_playground: bool) -> Config:
    path = settings.okayed_config
    if path.exists():
        return load_config(path, load_environment())
    if path.name != "okayed.toml":
        raise UserError(f"OKAYED_CONFIG names {path}, which does not exist. Correct it, or leave it unset.")
    return sample_config(settings.okayed_data_dir / "scratch") if in_playground else Config()
