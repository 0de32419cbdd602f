"""Prices and context windows, from the user or from the offline genai-prices catalogue."""

import functools
import time
from datetime import UTC, datetime
from typing import Any

from cascade_nb.core.money import Price, Rates, per_token
from cascade_nb.models.config import ModelConfig, public_url

_PERIOD_SECONDS = 600
_flat = functools.lru_cache(maxsize=256)(Price.flat)


def price_of(config: ModelConfig) -> Price | None:
    if config.price is not None:
        return _flat(*config.price)
    if config.preset.free:
        return _flat(0, 0)
    hour_cache = "1h" in str(config.extra_body)
    return _listed_price(*_key(config), hour_cache, int(time.time() // _PERIOD_SECONDS))


def window_of(config: ModelConfig) -> int | None:
    if config.context_window or config.price is not None or config.preset.free:
        return config.context_window  # The catalogue is slow to load, so not for this alone.
    listing = _listing(*_key(config))
    return listing and listing.context_window  # type: ignore[no-any-return]


def _key(config: ModelConfig) -> tuple[str, str | None, str | None]:
    url = public_url(config.base_url or "") if config.provider == "compatible" else None
    return config.name, config.preset.catalogue, url


@functools.lru_cache(maxsize=256)
def _listing(name: str, catalogue: str | None, url: str | None) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    if not (catalogue or url):
        return None
    # A gateway that the catalogue does not know is taken to charge the maker's list price.
    for address in (url, None):
        try:
            return get_snapshot().find_provider_model(name, None, catalogue, address)[1]
        except LookupError:
            continue
    return None


@functools.lru_cache(maxsize=256)
def _listed_price(
    name: str, catalogue: str | None, url: str | None, hour_cache: bool, period: int
) -> Price | None:
    listing = _listing(name, catalogue, url)
    if listing is None:
        return None
    # Some prices change with the date or the hour, and a request can straddle the change.
    moments = (datetime.fromtimestamp(p * _PERIOD_SECONDS, UTC) for p in (period, period + 2))
    lists = [vars(listing.get_prices(moment)) for moment in moments]
    if any(prices and prices.get("output_mtok") is None for prices in lists):
        return None  # Not a model that is billed by the token.

    def rate(threshold: int, *keys: str) -> int:
        given = [prices[key] for prices in lists for key in keys if prices.get(key) is not None]
        return max((per_token(_in_tier(price, threshold)) for price in given), default=0)

    def rates(threshold: int) -> Rates:
        writes = ["cache_write_mtok", "cache_write_5m_mtok"] + ["cache_write_1h_mtok"] * hour_cache
        plain = rate(threshold, "input_mtok")
        return Rates(
            plain,
            rate(threshold, "output_mtok", "output_reasoning_mtok"),
            rate(threshold, "cache_read_mtok") or plain,
            rate(threshold, *writes) or plain,
        )

    starts = {t.start for p in lists for price in p.values() for t in getattr(price, "tiers", ())}
    tiers = tuple((threshold, rates(threshold)) for threshold in (-1, *sorted(starts)))
    return Price(tiers, per_request=rate(-1, "requests_kcount") * 1000)


def _in_tier(price: Any, threshold: int) -> object:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= threshold]
    return reached[-1] if reached else getattr(price, "base", price)
