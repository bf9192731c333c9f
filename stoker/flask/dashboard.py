"""The dashboard as a Flask blueprint."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from flask import Blueprint, Flask, Request, Response, request
from werkzeug import Response as AnyResponse
from werkzeug.exceptions import HTTPException

from stoker.app import Stoker
from stoker.dashboard.mounting import check_mount
from stoker.values.urls import path_prefix
from stoker.values.users import User

if TYPE_CHECKING:
    from stoker.dashboard.bridge import Reply

Verdict = User | AnyResponse | None
Authorize = Callable[[Request], Verdict | Awaitable[Verdict]]

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def mount_dashboard(flask_app: Flask, jobs: Stoker, authorize: Authorize, prefix: str) -> None:
    check_mount(authorize, extra="flask")
    prefix = path_prefix(prefix)
    blueprint = Blueprint("stoker", __name__, url_prefix=prefix)

    @blueprint.url_value_preprocessor
    def before_the_apps_hooks(*_: object) -> None:
        from stoker.dashboard import bridge

        # Keep the body, which a hook that reads `request.form` would use up.
        request.max_content_length = bridge.BODY_BYTES
        request.get_data()
        # The dashboard itself refuses actions from other sites. Flask-WTF may be set up after us.
        if csrf := flask_app.extensions.get("csrf"):
            csrf.exempt(blueprint)

    def verdict() -> Any:
        try:
            return flask_app.ensure_sync(authorize)(request)
        except HTTPException as error:
            # The app's error handlers often turn a 401 into a redirect to its login.
            return flask_app.make_response(flask_app.handle_user_exception(error))

    @blueprint.route("/", methods=_METHODS)
    @blueprint.route("/<path:path>", methods=_METHODS)
    def dashboard(path: str = "") -> AnyResponse:
        from stoker.dashboard import bridge

        visit = bridge.Visit(
            method=request.method,
            scheme=request.scheme,
            root=request.script_root + prefix,
            path=f"/{path}",
            query=urlencode(list(request.args.items(multi=True))),
            headers={name.lower(): value for name, value in request.headers},
            body=request.get_data(),
        )
        response: AnyResponse = bridge.respond(jobs, visit, verdict, _response)
        return response

    flask_app.register_blueprint(blueprint)


def _response(reply: "Reply") -> AnyResponse:
    return Response(reply.body, reply.status, reply.headers)
