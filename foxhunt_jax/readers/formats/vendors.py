"""What vendors call their columns, and what each leaves unsaid."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from foxhunt_jax.market.bars import FOLLOWS_ROLL, TRADED_CLOSE
from foxhunt_jax.market.config import Stamp
from foxhunt_jax.readers.formats.table import Table, plain

# Names as `plain` spells them, the preferred first.
UTC_TIME = ("tsevent", "gmttime", "timeutc", "utctime", "datetimeutc", "timestamputc", "dateutc", "utc")
DATE = ("date", "tradedate", "dtyyyymmdd", "yyyymmdd", "day")
CLOCK = ("time", "hhmmss")
CLOSE_TIME = ("closetime", "timeclose", "endtime", "barendtime", "barendingtime", "barclosetime")
TIME = (
    *("timestamp", "datetime", *UTC_TIME, "opentime", "timeopen", "starttime", "localtime", "timestampet"),
    *("barstarttime", "barstartingtime", "baropentime"),
    *(*DATE, *CLOCK, "ts", "dt", "t", "unix", "epoch", *CLOSE_TIME),
)
PRICES = {
    "open": ("open", "openprice", "o"),
    "high": ("high", "highprice", "h"),
    "low": ("low", "lowprice", "l"),
    "close": ("close", "closeprice", "last", "latest", "closelast", "lastprice", "c", "settle", "settlement", "price"),
}
SIDES = ("bid", "ask")
QUOTES = {  # as in bid_open, OpenBid and bid_o
    (side, role): (side + role, role + side, f"{side}{role}price", side + role[0]) for side in SIDES for role in PRICES
} | {(side, "size"): (f"{side}size", f"last{side}size") for side in SIDES}
QUOTE_NAMES = set(sum(QUOTES.values(), ()))
UNADJUSTED = (
    *("unadjustedclose", "unadjclose", "closeunadjusted", "closeunadj", "unadjusted", "unadj", "unadjustedprice"),
    *("rawclose", "closeraw", "rawprice", "actualclose", "originalclose", "contractclose"),
    plain(TRADED_CLOSE),
)
REAL_VOLUME = "realvolume"  # which says that any other is not
VOLUME = (REAL_VOLUME, "volume", "vol", "periodvolume", "totalvolume", "v", "contractstraded", "quantity")
TICK_VOLUME = ("tickvol", "tickvolume")
VOLUME_PARTS = (("up", "down"), ("upvolume", "downvolume"))
SYMBOL = ("symbol", "ticker", "rawsymbol", "instrument", "root")
CONTRACT = (
    *("contract", "localsymbol", "contractsymbol", "contractname", "contractmonth", "deliverymonth"),
    *("expiry", "expiration"),
)
TICKS = {  # of a file of trades or quotes
    "price": ("price", "tradeprice", "last", "lastprice", "lastpx", "px"),
    "size": ("volume", "size", "tradesize", "quantity", "qty", "lastsize", "lastqty", "tradevolume", "vol", "amount"),
    "side": ("side", "aggressor", "aggressorside", "takerside", "buysell", "direction", "isbuyermaker"),
    "event": ("action", "type", "ticktype", "event", "eventtype"),
    "bid": ("bid", "bidprice", "bidpx00", "bidpx", "bestbid", "bestbidprice", "bidprice1", "bid1"),
    "ask": ("ask", "askprice", "askpx00", "askpx", "bestask", "bestaskprice", "askprice1", "ask1", "offer"),
    "bid_size": ("bidsize", "bidsz00", "bidsz", "bidqty", "bidquantity", "bidvolume", "bestbidqty", "bidvolume1"),
    "ask_size": ("asksize", "asksz00", "asksz", "askqty", "askquantity", "askvolume", "bestaskqty", "askvolume1"),
}
BOOKKEEPING = (
    "",
    "index",
    "unnamed0",
    "rtype",
    "publisherid",
    "instrumentid",
    "tsinit",
    "bartype",
    plain(TRADED_CLOSE),
    plain(FOLLOWS_ROLL),
)
KNOWN_NAMES = {*TIME, *VOLUME, *TICK_VOLUME, *SYMBOL, *CONTRACT, *sum(PRICES.values(), ()), *QUOTE_NAMES, "position"}


class Vendor(NamedTuple):
    name: str
    columns: tuple[str, ...] = ()  # a header that has all of these is this vendor's
    row: str = ""  # or a file with no header whose first row, joined by "|", starts like this
    stamp: Stamp | None = "open"  # None where the vendor writes either
    usual_zone: str = ""  # offered when asking for the zone, and never assumed: most platforms let the user change it
    names: tuple[str, ...] = ()  # of the columns of a file with no header, where they are not the usual ones
    spare_columns: int = 1  # that a file with no header may have after the volume, such as the open interest
    has_local_epochs: bool = False  # its epoch numbers count from 1970 on a wall clock, and not in UTC
    has_only_time_bars: bool = False  # so that those of a quiet market are never taken for irregular ones
    close_time: str = ""  # a second column of times, which are the bars' closes
    adjusted: str = ""  # a file's name or a symbol has this if the prices are adjusted
    stamp_warning: str = ""  # given unless `data.stamp` is set


_LEAN_TIME = r"\d{8} \d\d:\d\d\|"
_LEAN_QUOTES = ("timestamp", *(f"{side}_{role}" for side in SIDES for role in (*PRICES, "size")))
# As in es_trade_202403.csv and 20240304_es_minute_quote_202403.csv.
LEAN_FILE = re.compile(
    r"(?:(?P<date>\d{8})_)?(?P<symbol>[a-z\d]+)(?(date)_(?:second|minute))_(?:trade|quote)_(?P<contract>\d{6}|\d{8})\."
)
DATABENTOS_IDS = ("rtype", "publisherid", "instrumentid")
NOT_ONLY_DATABENTOS = (
    "ts_event was read as each bar's open, as Databento writes it, but its other columns are missing. "
    'NautilusTrader writes closes there. Set data.stamp to "open" or "close".'
)

VENDORS = (
    Vendor("NautilusTrader", columns=("tsevent", "tsinit"), stamp=None, close_time="tsinit"),
    Vendor("NautilusTrader", columns=("tsevent", "bartype"), stamp=None),
    *(Vendor("Databento", columns=("tsevent", own), has_only_time_bars=True) for own in DATABENTOS_IDS),
    Vendor("", columns=("tsevent",), stamp_warning=NOT_ONLY_DATABENTOS),
    Vendor("Norgate", columns=("deliverymonth",), adjusted="_CCB"),
    Vendor("TradeStation", columns=("date", "time", "up", "down"), stamp="close", usual_zone="the exchange's"),
    Vendor("TradeStation", columns=("date", "time", "vol", "oi"), stamp="close", usual_zone="the exchange's"),
    Vendor("MultiCharts", columns=("date", "time", "totalvolume"), stamp="close", usual_zone="the exchange's"),
    Vendor("Interactive Brokers", columns=("barcount",), usual_zone="the one chosen at login"),
    *(Vendor("MetaTrader", columns=(own,), usual_zone="the broker's", has_local_epochs=True) for own in TICK_VOLUME),
    Vendor("Dukascopy", columns=("gmttime",)),
    Vendor("Barchart", columns=("time", "change"), usual_zone="America/Chicago"),
    Vendor("Yahoo", columns=("adjclose",)),
    Vendor("Investing.com", columns=("price", "change%")),
    # These two share a layout. HistData's volume is always 0, and NinjaTrader writes no bar without a trade.
    Vendor("HistData", row=r"\d{8} \d{6}(\|[^|]*){4}\|0\|*$", usual_zone="EST all year, which is Etc/GMT+5"),
    Vendor("NinjaTrader", row=r"\d{8} \d{6}\|", stamp="close", usual_zone="UTC"),
    Vendor("MetaTrader", row=r"\d{4}\.\d\d\.\d\d", usual_zone="the broker's", spare_columns=2),
    Vendor("Kibot", row=r"\d\d/\d\d/\d{4}\|", usual_zone="America/New_York"),
    Vendor("FirstRate", row=r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\|", usual_zone="America/New_York"),
    Vendor("Lean", row=rf"{_LEAN_TIME}([^|]*\|){{9}}[^|]*\|?$", usual_zone="UTC", names=_LEAN_QUOTES),
    Vendor("Lean", row=_LEAN_TIME, usual_zone="UTC"),
    Vendor("Binance", row=r"\d{13,16}(\|[^|]*){5}\|\d{13,16}\|", spare_columns=6),
)


def recognise(table: Table) -> Vendor:
    """The vendor whose layout this is, or a nameless one whose stamps are what the time column's name says."""
    names = set(map(plain, [*table.names, *table.renamed.values()]))
    if table.headerless_row:
        vendor = of_headerless_row(table.source, table.headerless_row)
    else:
        vendor = next((each for each in VENDORS if each.columns and names >= set(each.columns)), None)
    if vendor:
        return vendor
    time_name = table.find(*TIME) or ""
    is_close = plain(time_name) in CLOSE_TIME or plain(table.renamed.get(time_name, "")) in CLOSE_TIME
    return Vendor("", stamp="close" if is_close else "open")


def of_headerless_row(source: str, cells: Sequence[str]) -> Vendor | None:
    is_lean = "date" in said_by_name(source)  # whose rows start with a number that could be anything
    row = "|".join(["19700101 00:00", *cells[1:]] if is_lean else cells)
    return next((vendor for vendor in VENDORS if vendor.row and re.match(vendor.row, row)), None)


def said_by_name(source: str) -> dict[str, str]:
    """The symbol, the contract and perhaps the date of a file that Lean named."""
    match = LEAN_FILE.match(PurePath(source).name.lower())
    return {key: text for key, text in match.groupdict().items() if text} if match else {}
