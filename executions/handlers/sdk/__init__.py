"""The only code that touches the SDK's non-public names. tests/handlers/test_sdk_names.py pins each one."""
