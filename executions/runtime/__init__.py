"""What runs handlers: registry, worker, sandboxes and scheduler."""
