def link_path() -> str | None:
    return None
