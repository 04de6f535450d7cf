"""Alerts: one notification when something starts failing, and one when it recovers."""
