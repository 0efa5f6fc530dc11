"""`wenxin_x.serve`."""

import inspect
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.arguments import from_keywords
from wenxin_x.errors import ConfigError
from wenxin_x.inference.loading import load
from wenxin_x.inference.search.corpus import Ranking
from wenxin_x.inference.search.searcher import Opening
from wenxin_x.runtime.team import launched_workers
from wenxin_x.serving.settings import Limits, api_key, listen, url_of

_USUAL = Limits()


def serve(
    model: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    corpus: Any = None,
    max_body_bytes: int = _USUAL.max_body_bytes,
    max_inputs: int = _USUAL.max_inputs,
    max_queue: int = _USUAL.max_queue,
    stop: threading.Event | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Answer over HTTP until SIGTERM, Ctrl-C or `stop`, and return `url` and the count `answered`.

    `options` are those of `load` and, with `corpus`, those of `Model.open_corpus` and `Corpus.search`.
    docs/serving.md describes the routes.
    """
    limits, key = from_keywords(Limits, locals()), api_key()
    loading, opening, ranking = _sorted_out(options, has_corpus=corpus is not None)
    try:
        from wenxin_x.serving.server import run_server
        from wenxin_x.serving.service import Service
    except ImportError as error:
        raise ConfigError(
            f"Serving needs FastAPI, uvicorn and prometheus-client ({error}).\n"
            'Fix: install the extra; in a checkout of wenxin-x, run pip install ".[serve]".'
        ) from error

    def open_service(before_batch: Callable[[], None]) -> Service:
        loaded = load(model, **loading)
        loaded._predictor = replace(loaded._predictor, before_batch=before_batch)
        if corpus is None:
            return Service(loaded, None, ranking)
        loaded._searcher.reranker(ranking)  # refused, if at all, before the long wait for the corpus
        return Service(loaded, loaded.open_corpus(corpus, **asdict(opening)), ranking)

    with listen(host, port, has_key=key is not None) as listener:
        return {"url": url_of(listener), "answered": run_server(listener, open_service, limits, key, stop)}


def _sorted_out(options: dict[str, Any], *, has_corpus: bool) -> tuple[dict[str, Any], Opening, Ranking]:
    """`top_k` is both `load`'s and the search's."""
    names = [[*inspect.signature(each).parameters] for each in (load, Opening, Ranking)]
    for name, value in options.items():
        if not any(name in own for own in names):
            raise unknown_name("option", name, [each for own in names for each in own])
        if value is not None and not (has_corpus or name in names[0]):
            flag = name.replace("_", "-")
            raise ConfigError(f"--{flag} is for searching.\nFix: add --corpus FILE, or leave it out.")
    if options.get("workers") not in (None, 1) or launched_workers() > 1:
        raise ConfigError(
            "A server is one process, which batches its requests and uses every core.\nFix: leave out "
            "--workers. For several cards, start a server on each, behind a load balancer."
        )
    loading, opening, ranking = (
        {name: options[name] for name in own if options.get(name) is not None} for own in names
    )
    return loading, Opening(**opening), Ranking(**ranking)
