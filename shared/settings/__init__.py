"""Every setting, and where it is read from."""

from shared.settings.load import is_setting, load_settings
from shared.settings.model import Settings

__all__ = ["Settings", "is_setting", "load_settings"]
