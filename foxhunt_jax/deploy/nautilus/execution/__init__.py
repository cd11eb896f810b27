"""Brings the venue's orders into line with the plan.

Nothing here remembers what it meant to do. After every event it compares the orders and positions that NautilusTrader
holds with the plan, and takes the next step. So a late fill, a rejection and a restart all need the same code.
"""
