def work() -> bool:
    return False
