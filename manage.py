#!/usr/bin/env python3
from durable_admin.script import main

if __name__ == "__main__":
    main()
