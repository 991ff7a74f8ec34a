"""DSSE envelopes with one signature, in one spelling."""

import base64
import json
from dataclasses import dataclass

from troth.ledger.keys import PublicKey
from troth.records import limits
lazy from troth.ledger.private_keys import PrivateKey

_MOST_COMMAS = 16  # an envelope has three, and millions of small values would fill the memory


@dataclass(frozen=True)
class Envelope:
    payload_type: str
    payload: bytes
    key_id: str
    signature: bytes

    @classmethod
    def sign(cls, payload_type: str, payload: bytes, key: PrivateKey) -> Envelope:
        return cls(payload_type, payload, key.public.id, key.sign(_signed_bytes(payload_type, payload)))

    @classmethod
    def parse(cls, content: bytes) -> Envelope:
        """Raises ValueError where `content` is not an envelope."""
        if len(content) > limits.LINE_BYTES or content.count(b",") > _MOST_COMMAS:
            raise ValueError("not a DSSE envelope")
        try:
            fields = json.loads(content)
            (signature,) = fields["signatures"]
            payload, signed = (base64.b64decode(text, validate=True) for text in (fields["payload"], signature["sig"]))
            return cls(str(fields["payloadType"]), payload, str(signature["keyid"]), signed)
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError("not a DSSE envelope") from error

    def is_signed_by(self, key: PublicKey, payload_type: str) -> bool:
        if (self.key_id, self.payload_type) != (key.id, payload_type):
            return False
        return key.verifies(self.signature, _signed_bytes(payload_type, self.payload))

    def line(self) -> bytes:
        fields = {
            "payload": base64.b64encode(self.payload).decode(),
            "payloadType": self.payload_type,
            "signatures": [{"keyid": self.key_id, "sig": base64.b64encode(self.signature).decode()}],
        }
        return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b" ".join([b"DSSEv1", b"%d" % len(kind), kind, b"%d" % len(payload), payload])
