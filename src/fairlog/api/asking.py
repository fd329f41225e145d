"""The routes that ask a pool itself, where views would not do."""

from aiohttp import web

from fairlog.api import wire
from fairlog.api.answers import answer, pool_name, query
from fairlog.streams.service import Service


class Asking:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def manifests(self, request: web.Request) -> web.Response:
        query(request, wire.Query)
        pool = await self._service.replica(pool_name(request))
        objects = pool.state.config.objects
        stored = [objects[key].manifest for key in sorted(objects)]
        return answer(wire.Manifests(seq=pool.seq, objects=stored))
