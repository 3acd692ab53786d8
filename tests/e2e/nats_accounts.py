"""Throwaway keys and tokens for a NATS server in operator mode, as nsc would make them."""

import base64
import binascii
import json
import os
import subprocess

from harness import scratch

PREFIXES = {"operator": 14 << 3, "account": 0, "user": 20 << 3, "seed": 18 << 3}
ED25519_DER = bytes.fromhex("302e020100300506032b657004220420")
UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)


def spell(raw):
    return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")


def encode(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class Key:
    def __init__(self, kind):
        self.kind, self.folder = kind, scratch()
        secret, prefix = os.urandom(32), PREFIXES[kind]
        (self.folder / "key").write_bytes(ED25519_DER + secret)
        self.seed = spell(bytes([PREFIXES["seed"] | prefix >> 5, (prefix & 31) << 3]) + secret)
        self.public = spell(bytes([prefix]) + self.openssl("pkey -inform DER -in key -pubout -outform DER")[-32:])

    def openssl(self, command):
        return subprocess.check_output(["openssl", *command.split()], cwd=self.folder)

    def vouch(self, key, **rights):
        claims = {"iss": self.public, "sub": key.public, "iat": 1, "nats": {"type": key.kind, "version": 2, **rights}}
        text = ".".join(encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
        (self.folder / "text").write_text(text)
        return f"{text}.{encode(self.openssl('pkeyutl -sign -keyform DER -inkey key -rawin -in text'))}"


class Account:
    """`settings` makes a server admit its users."""

    def __init__(self):
        operator, system, self.key = Key("operator"), Key("account"), Key("account")
        limits = UNLIMITED | dict.fromkeys(("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1)
        tokens = {system.public: operator.vouch(system), self.key.public: operator.vouch(self.key, limits=limits)}
        self.settings = (
            f"operator: {operator.vouch(operator)}\nsystem_account: {system.public}\n"
            f"resolver: MEMORY\nresolver_preload: {json.dumps(tokens)}"
        )

    def credentials(self, **rights):
        user = Key("user")
        blocks = {"NATS USER JWT": self.key.vouch(user, **UNLIMITED, **rights), "USER NKEY SEED": user.seed}
        path = user.folder / "user.creds"
        path.write_text("".join(f"-----BEGIN {k}-----\n{v}\n------END {k}------\n\n" for k, v in blocks.items()))
        return path
