"""The link between a request, in the HTTP thread, and its work, in the model's."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wenxin_x.serving.refusals import Refusal


class Caller:
    """Whoever waits for some work. It is told the result or a `Refusal`; a stream first tells its pieces."""

    def __init__(self, tell: Callable[[Any], None]) -> None:
        self.tell, self.left = tell, False


class Client(Caller):
    """A caller that waits in an event loop."""

    def __init__(self) -> None:
        loop, news = asyncio.get_running_loop(), asyncio.Queue[Any]()

        def tell(told: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(news.put_nowait, told)

        super().__init__(tell)
        self._news = news

    async def hear(self) -> Any:
        news = await self._news.get()
        if isinstance(news, Refusal):
            raise news
        return news
