"""Telling operations apart by the code that asks for them, since many have no name or share one."""
