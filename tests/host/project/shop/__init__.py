from celery import Celery

celery_app = Celery("shop", broker="memory://")
celery_app.set_default()
