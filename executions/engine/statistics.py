def tally() -> bool:
    return False
