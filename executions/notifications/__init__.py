"""Telling other systems about failures and waiting callbacks."""
