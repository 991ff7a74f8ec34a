"""RFC 3161 timestamps: fetched from the authority that the contract names, and verified offline."""

import base64
import urllib.request
from datetime import datetime
from http.client import HTTPException

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from rfc3161_client import TimestampRequestBuilder, VerificationError, VerifierBuilder, decode_timestamp_response

from troth.errors import Finding, UsageError

_SECONDS_TO_WAIT = 30
_LARGEST_RESPONSE = 1_000_000


def fetch_timestamp(url: str, roots: bytes, message: bytes) -> str:
    query = TimestampRequestBuilder().data(message).build().as_bytes()
    try:
        request = urllib.request.Request(url, query, {"Content-Type": "application/timestamp-query"})
        with urllib.request.urlopen(request, timeout=_SECONDS_TO_WAIT) as response:
            stamp = base64.b64encode(response.read(_LARGEST_RESPONSE)).decode()
        verify_timestamp(stamp, roots, message)
    except (OSError, ValueError, HTTPException) as error:
        raise UsageError(Finding("timestamp", f"no valid timestamp ({error}). Nothing was signed.", url)) from None
    return stamp


def verify_timestamp(stamp: str, roots: bytes, message: bytes) -> datetime:
    """The time that the authority attests. Raises ValueError where it attests nothing about `message`."""
    builder = VerifierBuilder(roots=x509.load_pem_x509_certificates(roots))
    response = decode_timestamp_response(base64.b64decode(stamp, validate=True))
    try:
        builder.build().verify_message(response, message)
    except VerificationError as error:
        raise ValueError(str(error)) from None
    return response.tst_info.gen_time


def authority_name(roots: bytes) -> str:
    """With a fingerprint, since the PI chose the certificate and anyone can give one any name."""
    root = x509.load_pem_x509_certificates(roots)[0]
    return f"{root.subject.rfc4514_string()} (SHA-256 {root.fingerprint(hashes.SHA256()).hex()})"
