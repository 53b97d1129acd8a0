"""Alerts, e-mail to approvers and reminders: what is worth telling, who is told, and delivering it."""
