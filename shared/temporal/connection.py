"""The one way to reach Temporal: embedded, self-hosted or Temporal Cloud."""

from datetime import timedelta
from pathlib import Path

from temporalio.client import Client
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
)
from temporalio.service import GrpcCompression, TLSConfig

from shared.errors import UserError
from shared.settings import Settings
from shared.temporal.converter import WireConverter
from shared.temporal.encryption import EncryptionCodec
from shared.temporal.variables import CA, CERT, KEY, Pem

_ABSENCE = ("dns error", "refused", "timed")


class Unreachable(UserError):
    """No connection was made. `may_appear`: nothing is there yet, as opposed to a setting being wrong."""

    def __init__(self, message: str, *, may_appear: bool) -> None:
        super().__init__(message)
        self.may_appear = may_appear


def data_converter(settings: Settings) -> DataConverter:
    keys = settings.encryption_keys
    return DataConverter(
        payload_converter_class=WireConverter,
        payload_codec=EncryptionCodec(keys),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes
        if keys
        else DefaultFailureConverter,
    )


async def connect(settings: Settings) -> Client:
    tls = _tls(settings)
    try:
        return await Client.connect(
            settings.temporal_target,
            namespace=settings.temporal_namespace,
            api_key=settings.temporal_api_key.get_secret_value() if settings.temporal_api_key else None,
            tls=tls,
            rpc_metadata=settings.temporal_headers,
            data_converter=data_converter(settings),
            connect_timeout=timedelta(seconds=5),
            # TLS stands for a real network. Next door, compressing costs more than it saves.
            grpc_compression=GrpcCompression.GZIP if tls else GrpcCompression.NONE,
        )
    except (RuntimeError, ValueError) as error:
        cause = str(error).lower()
        raise Unreachable(
            f"Cannot reach Temporal at {settings.temporal_target}. {_advice(settings, cause, bool(tls))}",
            may_appear=any(sign in cause for sign in _ABSENCE),
        ) from error


def _tls(settings: Settings) -> TLSConfig | bool:
    config = TLSConfig(
        server_root_ca_cert=_pem(settings, CA),
        client_cert=_pem(settings, CERT),
        client_private_key=_pem(settings, KEY),
        domain=settings.temporal_tls_server_name,
    )
    implied = settings.temporal_api_key is not None or config != TLSConfig()
    wanted = implied if settings.temporal_tls is None else settings.temporal_tls
    return config if wanted else False


def _pem(settings: Settings, names: Pem) -> bytes | None:
    if not (given := settings.pem(names)):
        return None
    variable, source = given.popitem()
    try:
        content = source.read_bytes() if isinstance(source, Path) else source.get_secret_value().encode()
    except OSError as error:
        # The path is left out, in case the key itself was pasted in its place.
        raise UserError(f"{variable} cannot be read ({error.strerror}). Set it to a file's path.") from None
    if b"-----BEGIN" not in content:
        raise UserError(f"{variable} is not in PEM format. Give one that has a -----BEGIN line.")
    return content


def _advice(settings: Settings, error: str, uses_tls: bool) -> str:
    if settings.temporal_address is None:
        return "Start it with `okayed` or `okayed temporal`, or set TEMPORAL_ADDRESS to your own server."
    if "dns error" in error:
        return "Its name does not resolve: check TEMPORAL_ADDRESS."
    if "refused" in error or "timed" in error:
        return "Nothing answers there: check that it is running, and TEMPORAL_ADDRESS."
    if "notvalidforname" in error:
        return "Its certificate is for another name: set TEMPORAL_TLS_SERVER_NAME to that name."
    if "invalidcertificate" in error:
        return "Its certificate has expired or is not trusted: set TEMPORAL_TLS_CA to the CA that signed it."
    if "unauthenticated" in error or "permissiondenied" in error:
        return "It refused the credentials: check TEMPORAL_API_KEY."
    if uses_tls:
        return (
            "The TLS connection failed. If it wants a client certificate, check TEMPORAL_TLS_CERT and "
            "TEMPORAL_TLS_KEY. If it has no TLS, set TEMPORAL_TLS=false."
        )
    return "It closed the connection. Check TEMPORAL_ADDRESS and, if it uses TLS, set TEMPORAL_TLS=true."
