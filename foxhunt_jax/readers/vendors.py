"""What vendors call their columns, and what each leaves unsaid."""

import re
from typing import NamedTuple

from foxhunt_jax.market.bars import FOLLOWS_ROLL, TRADED_CLOSE
from foxhunt_jax.market.config import Stamp
from foxhunt_jax.readers.formats.table import Table, plain

# Names as `plain` spells them, the preferred first.
UTC_TIME = ("tsevent", "gmttime", "timeutc", "utctime", "datetimeutc", "timestamputc", "dateutc", "utc")
DATE = ("date", "tradedate", "dtyyyymmdd", "yyyymmdd", "day", "datum")
CLOCK = ("time", "hhmmss", "zeit", "uhrzeit")
CLOSE_TIME = ("closetime", "timeclose", "endtime")
TIME = (
    *("timestamp", "datetime", *UTC_TIME, "opentime", "timeopen", "starttime", "localtime", "timestampet"),
    *(*DATE, *CLOCK, "ts", "dt", "t", "unix", "epoch", *CLOSE_TIME),
)
PRICES = {
    "open": ("open", "openprice", "o"),
    "high": ("high", "highprice", "h"),
    "low": ("low", "lowprice", "l"),
    "close": ("close", "closeprice", "last", "latest", "closelast", "lastprice", "c", "settle", "settlement", "price"),
}
UNADJUSTED = (
    *("unadjustedclose", "unadjclose", "closeunadjusted", "closeunadj", "unadjusted", "unadj", "unadjustedprice"),
    *("rawclose", "closeraw", "rawprice", "actualclose", "originalclose", "contractclose"),
    plain(TRADED_CLOSE),
)
VOLUME = ("volume", "vol", "totalvolume", "realvolume", "v", "tickvol", "tickvolume")
VOLUME_PARTS = (("up", "down"), ("upvolume", "downvolume"))
SYMBOL = ("symbol", "ticker", "rawsymbol", "instrument", "root")
CONTRACT = ("contract", "localsymbol", "contractsymbol", "contractname", "contractmonth", "expiry", "expiration")
BOOKKEEPING = (
    "",
    "index",
    "unnamed0",
    "rtype",
    "publisherid",
    "instrumentid",
    plain(TRADED_CLOSE),
    plain(FOLLOWS_ROLL),
)
KNOWN_NAMES = {*TIME, *VOLUME, *SYMBOL, *CONTRACT, *sum(PRICES.values(), ()), "position"}


class Vendor(NamedTuple):
    name: str
    columns: tuple[str, ...] = ()  # a header that has all of these is this vendor's
    row: str = ""  # or a file with no header whose first row, joined by "|", starts like this
    stamp: Stamp = "open"
    usual_zone: str = ""  # offered when asking for the zone, and never assumed: most platforms let the user change it


VENDORS = (
    Vendor("Databento", columns=("tsevent",)),
    Vendor("TradeStation", columns=("date", "time", "up", "down"), stamp="close", usual_zone="the exchange's"),
    Vendor("TradeStation", columns=("date", "time", "vol", "oi"), stamp="close", usual_zone="the exchange's"),
    Vendor("MultiCharts", columns=("date", "time", "totalvolume"), stamp="close", usual_zone="the exchange's"),
    Vendor("Interactive Brokers", columns=("barcount",), usual_zone="the one chosen at login"),
    Vendor("MetaTrader", columns=("tickvol",), usual_zone="the broker's"),
    Vendor("Dukascopy", columns=("gmttime",)),
    Vendor("Barchart", columns=("time", "change"), usual_zone="America/Chicago"),
    Vendor("Yahoo", columns=("adjclose",)),
    Vendor("Investing.com", columns=("price", "change%")),
    # These two share a layout. HistData's volume is always 0, and NinjaTrader writes no bar without a trade.
    Vendor("HistData", row=r"\d{8} \d{6}(\|[^|]*){4}\|0\|*$", usual_zone="America/New_York"),
    Vendor("NinjaTrader", row=r"\d{8} \d{6}\|", stamp="close", usual_zone="UTC"),
    Vendor("MetaTrader", row=r"\d{4}\.\d\d\.\d\d", usual_zone="the broker's"),
    Vendor("Kibot", row=r"\d\d/\d\d/\d{4}\|", usual_zone="America/New_York"),
    Vendor("FirstRate", row=r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\|", usual_zone="America/New_York"),
    Vendor("Binance", row=r"\d{13,16}(\|[^|]*){5}\|\d{13,16}\|"),
)


def recognise(table: Table) -> Vendor:
    """The vendor whose layout this is, or a nameless one whose stamps are what the time column's name says."""
    names = set(map(plain, table.names))
    first_row = "|".join(table.headerless_row)
    for vendor in VENDORS:
        if _has_layout(vendor, names, first_row):
            return vendor
    time_name = plain(table.find(*TIME) or "")
    return Vendor("", stamp="close" if time_name in CLOSE_TIME else "open")


def _has_layout(vendor: Vendor, names: set[str], headerless_row: str) -> bool:
    if headerless_row:
        return bool(vendor.row and re.match(vendor.row, headerless_row))
    return bool(vendor.columns) and names >= set(vendor.columns)
