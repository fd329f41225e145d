"""An executor of your own: `python executor.py URL NODE`. A pod sleeps for payload["seconds"]."""

import asyncio
import signal
import sys

import fairlog


class Sleeper(fairlog.Runner):
    def __init__(self) -> None:
        self.stops: dict[str, asyncio.Event] = {}

    async def start(self, pod: fairlog.Pod, lease: fairlog.Lease) -> None:
        if not (isinstance(pod.payload, dict) and isinstance(pod.payload.get("seconds"), int)):
            raise fairlog.FairlogError('its payload must be like {"seconds": 5}')
        self.stops[pod.id] = asyncio.Event()

    async def wait(self, pod: fairlog.Pod) -> fairlog.Ending:
        try:
            await asyncio.wait_for(self.stops[pod.id].wait(), pod.payload["seconds"])
        except TimeoutError:
            return fairlog.Ending("Succeeded")
        return fairlog.Ending("Stopped")

    async def stop(self, pod: fairlog.Pod, seconds: float) -> None:
        self.stops[pod.id].set()

    async def forget(self, pod: fairlog.Pod) -> None:
        self.stops.pop(pod.id, None)


async def main(url: str, node: str) -> None:
    async with fairlog.AsyncClient(url) as client:
        executor = fairlog.Executor(client, fairlog.Machine(node, {"cpu": 4}), Sleeper())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, executor.leave)
        await executor.run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
