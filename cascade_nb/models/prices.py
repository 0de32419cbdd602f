"""Prices and context windows, from the user or from the offline genai-prices catalogue."""

import functools
import math
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from cascade_nb.core.money import Price, Rates, per_token
from cascade_nb.models.charges import Surcharges, surcharges, unpriced_settings
from cascade_nb.models.config import ModelConfig, public_url

_PERIOD_SECONDS = 600
_OUTPUTS = ("output_mtok", "output_reasoning_mtok")
_WRITES = ("cache_write_mtok", "cache_write_5m_mtok")
_KEYS = ("input_mtok", "cache_read_mtok", "requests_kcount", *_OUTPUTS, *_WRITES)


class _Entry(NamedTuple):
    """Where to look for a model in the catalogue."""

    name: str
    catalogue: str | None
    url: str | None


def current_period() -> int:
    return int(time.time() // _PERIOD_SECONDS)


@dataclass(frozen=True)
class _PriceWithThinking(Price):
    """The price of a model that may think for `extra_tokens` beyond its output limit."""

    extra_tokens: int = 0

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        return super().worst(input_tokens, output_tokens + self.extra_tokens)


def price_of(config: ModelConfig, period: int | None = None) -> Price | None:
    if config.price is None and config.preset.free:
        return _given((0, 0), 1, 1)
    added = surcharges(config)
    price: Price | None
    if config.price is not None:
        price = _given(tuple(config.price), *config.profile.cache_rates)
    else:
        price = _listed(_entry(config), added.is_fast, period or current_period())
    return price and _with_surcharges(price, added, _extra_thinking(config, added))


@functools.lru_cache(maxsize=64)  # Each run asks, and the fractions are slow to multiply.
def _with_surcharges(price: Price, added: Surcharges, thinking: int | None) -> Price:
    tiers = tuple((threshold, _raised(rates, added)) for threshold, rates in price.tiers)
    fee = max(price.per_request, added.per_request)
    if thinking:
        return _PriceWithThinking(tiers, fee, price.assumed, extra_tokens=thinking)
    return Price(tiers, fee, price.assumed)


def _raised(rates: Rates, added: Surcharges) -> Rates:
    write = max(rates.cache_write, math.ceil(rates.input * added.cache_write))
    return Rates(*(math.ceil(rate * added.factor) for rate in rates._replace(cache_write=write)))


def _extra_thinking(config: ModelConfig, added: Surcharges) -> int | None:
    """The most that a model can think beyond its output limit. None if nothing bounds it."""
    if added.extra_thinking is not None:
        return added.extra_thinking
    listing = _listing(_entry(config))
    return (listing and listing.context_window) or None


def unbounded_charge(config: ModelConfig, price: Price) -> str | None:
    """What could be billed beyond `price`, with the remedy."""
    profile = config.profile
    if config.preset.free or (price.free and config.price and not profile.routes_by_price):
        return None  # The server is the user's own.
    for name, setting in unpriced_settings(config):
        return (
            f"{setting} may add input or fees. Remove it, or run with no budget. If you know that "
            f"it costs nothing, give the ModelConfig free_settings=[{name!r}]."
        )
    if profile.searches == "once" and profile.routes_by_price and not price.per_request:
        return (
            "it has a fee for each request. Give the fee in dollars, as in "
            'extra_body={"provider": {"max_price": {"request": 0.02}}}.'
        )
    if profile.searches == "freely" or (profile.searches and not price.per_request):
        return "it pays for searches of its own. Name another model, or run with no budget."
    if _extra_thinking(config, surcharges(config)) is None:
        remedy = (
            "Name a model that does not reason, or run with no budget."
            if profile.thinks_past_limit == "always"
            else 'Give extra_body={"thinking_budget": 2000}, or {"enable_thinking": False}.'
        )
        return f"its output limit does not cover its thinking. {remedy}"
    return None


def window_of(config: ModelConfig) -> int | None:
    if config.context_window or config.price is not None or config.preset.free:
        return config.context_window  # The catalogue is slow to load, so not for this alone.
    listing = _listing(_entry(config))
    return listing and listing.context_window  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _given(price: tuple[float, ...], read: float, write: float) -> Price:
    cache = price[2:] or [Decimal(str(price[0])) * Decimal(str(rate)) for rate in (read, write)]
    return Price.flat(*price[:2], *map(float, cache))


def _entry(config: ModelConfig) -> _Entry:
    profile, preset = config.profile, config.preset
    name = re.sub(profile.unlisted_affix, "", config.name)
    is_elsewhere = config.client is not None or not (preset.base_url or preset.catalogue)
    url = public_url(config.address) if is_elsewhere else None
    return _Entry(name, profile.catalogue or preset.catalogue, url)


@functools.lru_cache(maxsize=256)
def _listing(entry: _Entry) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    places = [(None, entry.url)] * bool(entry.url)
    # A gateway that the catalogue does not know is taken to charge the maker's list price.
    places += [(entry.catalogue, None)] * bool(entry.catalogue or entry.url)  # type: ignore[list-item]
    for catalogue, url in places:
        try:
            return get_snapshot().find_provider_model(entry.name, None, catalogue, url)[1]
        except LookupError:
            continue
    return None


def _relatives(entry: _Entry) -> list[Any]:
    """The listed models whose names differ from this one only in their version."""
    from genai_prices.data_snapshot import get_snapshot

    def family(name: str) -> str:
        return re.sub(r"(?<=-)\d+([.-]\d+)*(?=-|$)", "#", name.lower())

    lists = [one for one in get_snapshot().providers if one.id == entry.catalogue]
    return [
        model for one in lists for model in one.models if family(model.id) == family(entry.name)
    ]


@functools.lru_cache(maxsize=256)
def _listed(entry: _Entry, is_fast: bool, period: int) -> Price | None:
    listings = [listing] if (listing := _listing(entry)) else _relatives(entry)
    context = {"speed": "fast"} if is_fast else None
    if context:
        listings = [m for m in listings if context in [v.when for v in m.price_variants or ()]]
    # Some prices change with the date or the hour, and a request can straddle the change.
    moments = [datetime.fromtimestamp(p * _PERIOD_SECONDS, UTC) for p in (period, period + 2)]
    found = [model.get_prices(moment, context) for model in listings for moment in moments]
    lists = [{k: getattr(one, k) for k in _KEYS if getattr(one, k) is not None} for one in found]
    is_free = all(one == type(one)() for one in found)
    if not lists or not (is_free or all("output_mtok" in prices for prices in lists)):
        return None  # Not listed, or not a model that is billed by the token.

    def rate(threshold: int, *keys: str) -> int:
        given = [prices[key] for prices in lists for key in keys if key in prices]
        return max((per_token(_in_tier(price, threshold)) for price in given), default=0)

    def rates(threshold: int) -> Rates:
        plain = rate(threshold, "input_mtok")
        return Rates(
            plain,
            rate(threshold, *_OUTPUTS),
            rate(threshold, "cache_read_mtok") or plain,
            rate(threshold, *_WRITES) or plain,
        )

    starts = {t.start for p in lists for price in p.values() for t in getattr(price, "tiers", ())}
    tiers = tuple((threshold, rates(threshold)) for threshold in (-1, *sorted(starts)))
    return Price(tiers, per_request=rate(-1, "requests_kcount") * 1000, assumed=not listing)


def _in_tier(price: Any, threshold: int) -> object:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= threshold]
    return reached[-1] if reached else getattr(price, "base", price)
