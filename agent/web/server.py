"""The gateway's HTTP server."""

from agent.config.display import Http
from agent.model.queries import DaemonQueries
from agent.web import http_server
from agent.web.gateway import gateway_routes


class HttpServer(http_server.HttpServer):
    def __init__(self, settings: Http, queries: DaemonQueries) -> None:
        super().__init__(settings, gateway_routes(queries))
