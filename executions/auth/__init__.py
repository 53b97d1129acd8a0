"""Users, API keys and roles, and the audit trail of what they did."""
