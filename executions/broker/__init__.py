"""The Celery side: carrying hints from whoever made work to the workers that can do it."""
