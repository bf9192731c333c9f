"""An OpenID Connect provider on loopback."""

import base64
import hashlib
import time
from urllib.parse import urlencode

import httpx2
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse
from joserfc import jwt
from joserfc.jwk import RSAKey

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in range(2))
CLIENT = "Basic " + base64.b64encode(b"stoker:hush").decode()


class Provider:
    """Signs in whoever `claims` describes, and checks the client as a real provider does."""

    def __init__(self):
        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self.metadata)
        self.app.get("/keys")(lambda: {"keys": [KEY.as_dict(private=False)]})
        self.app.get("/userinfo")(lambda: self.userinfo)
        self.app.get("/authorize")(self.authorize)
        self.app.post("/token")(self.token)

    def metadata(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/userinfo",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
            "scopes_supported": self.scopes,
        }

    def authorize(self, request: Request):
        asked = self.codes["code"] = request.query_params
        answer = urlencode({"code": "code", "state": asked["state"]})
        return RedirectResponse(f"{asked['redirect_uri']}?{answer}")

    async def token(self, request: Request):
        form = await request.form()
        asked = self.codes.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        given = (request.headers["authorization"], proof.decode().rstrip("="), form["redirect_uri"])
        if given != (CLIENT, asked.get("code_challenge"), asked.get("redirect_uri")):
            return JSONResponse({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": self.url, "aud": "stoker", "sub": "7", "iat": now, "exp": now + 60}
        signed = jwt.encode(
            {"alg": "RS256", "kid": "one"},
            claims | {"nonce": asked["nonce"]} | self.claims,
            self.key,
        )
        return {"access_token": "access", "token_type": "Bearer", "id_token": signed}


def callback_for(client):
    start = client.get("/login/oidc?next=/queues", follow_redirects=False)
    return httpx2.get(start.headers["location"], trust_env=False).headers["location"]


def sign_on(client):
    return client.get(callback_for(client), follow_redirects=False)
