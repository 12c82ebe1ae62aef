"""Temporal's standard variables, and its profiles as the variables that would say the same."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from shared.errors import UserError

HEADER_PREFIX = "TEMPORAL_GRPC_META_"


class Pem(NamedTuple):
    """The variables that can give one certificate or key."""

    short: str  # okayed's own name for `path`.
    path: str
    data: str


CA = Pem("TEMPORAL_TLS_CA", "TEMPORAL_TLS_SERVER_CA_CERT_PATH", "TEMPORAL_TLS_SERVER_CA_CERT_DATA")
CERT = Pem("TEMPORAL_TLS_CERT", "TEMPORAL_TLS_CLIENT_CERT_PATH", "TEMPORAL_TLS_CLIENT_CERT_DATA")
KEY = Pem("TEMPORAL_TLS_KEY", "TEMPORAL_TLS_CLIENT_KEY_PATH", "TEMPORAL_TLS_CLIENT_KEY_DATA")


def profile_variables(given: Mapping[str, str]) -> dict[str, str]:
    """Only a profile that is asked for: the default one would move okayed off its embedded server unseen."""
    name, file = given.get("TEMPORAL_PROFILE"), given.get("TEMPORAL_CONFIG_FILE")
    if not (name or file):
        return {}
    from temporalio.envconfig import ClientConfigProfile  # The SDK is slow to import.

    source = Path(os.path.expanduser(file)) if file else None
    try:
        profile = ClientConfigProfile.load(
            name or "default", config_source=source, disable_env=True, config_file_strict=True
        )
    except Exception as error:  # The SDK's ConfigError is private.
        # Without the line that it quotes, which may hold a key.
        why = " ".join(line for line in str(error).splitlines() if not re.match(r"[\d ]*\|", line))
        raise UserError(
            f"Temporal's profile cannot be read from {source or 'its temporal.toml'} ({why}). "
            "Check TEMPORAL_PROFILE, TEMPORAL_CONFIG_FILE and that file."
        ) from None
    if not (profile.address or "TEMPORAL_ADDRESS" in given):
        raise UserError("Temporal's profile has no address. Add one to it, or set TEMPORAL_ADDRESS.")
    variables = {
        "TEMPORAL_ADDRESS": profile.address,
        "TEMPORAL_NAMESPACE": profile.namespace,
        "TEMPORAL_API_KEY": profile.api_key,
        **{HEADER_PREFIX + key.upper().replace("-", "_"): value for key, value in profile.grpc_meta.items()},
    }
    if tls := profile.tls:
        # A key or certificate that is given outright is not to be switched off from a file.
        is_wanted = any(each.startswith(("TEMPORAL_TLS", "TEMPORAL_API_KEY")) for each in given)
        variables["TEMPORAL_TLS"] = str(is_wanted or not tls.disabled)
        variables["TEMPORAL_TLS_SERVER_NAME"] = tls.server_name
        pems = {CA: tls.server_root_ca_cert, CERT: tls.client_cert, KEY: tls.client_private_key}
        for names, pem in pems.items():
            if pem and given.keys().isdisjoint(names):
                variable = names.path if isinstance(pem, Path) else names.data
                variables[variable] = pem.decode() if isinstance(pem, bytes) else str(pem)
    return {variable: value for variable, value in variables.items() if value}
