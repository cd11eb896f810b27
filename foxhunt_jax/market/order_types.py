"""The ways in which an order can be placed. Files give these names, and arrays hold their positions."""

ORDER_TYPES = ("market", "limit", "ioc")
URGENCIES = ("patient", "normal", "aggressive")
